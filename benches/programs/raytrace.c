/* Floating point: traces mirrored spheres, with vectors passed and returned by value. Prints a hash of the picture. */
#include <stdio.h>

double sqrt(double);

enum { WIDTH = 480, HEIGHT = 360, SPHERES = 40, BOUNCES = 4 };

struct vector { double x, y, z; };
struct ray { struct vector origin, direction; };
struct sphere { struct vector center, color; double radius, shine; };

static struct sphere scene[SPHERES];

static struct vector vector(double x, double y, double z) { return (struct vector){x, y, z}; }
static struct vector add(struct vector a, struct vector b) { return vector(a.x + b.x, a.y + b.y, a.z + b.z); }
static struct vector subtract(struct vector a, struct vector b) { return vector(a.x - b.x, a.y - b.y, a.z - b.z); }
static struct vector scale(struct vector a, double k) { return vector(a.x * k, a.y * k, a.z * k); }
static double dot(struct vector a, struct vector b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
static struct vector unit(struct vector a) { return scale(a, 1 / sqrt(dot(a, a))); }

static double fraction(void)
{
	static unsigned long state = 7;
	state = state * 6364136223846793005 + 1442695040888963407;
	return (state >> 40) / 16777216.0;
}

static const struct sphere *nearest(const struct ray *ray, double *distance)
{
	const struct sphere *found = NULL;
	*distance = 1e30;
	for (const struct sphere *sphere = scene; sphere < scene + SPHERES; sphere++) {
		struct vector to_center = subtract(sphere->center, ray->origin);
		double along = dot(to_center, ray->direction);
		double inside = sphere->radius * sphere->radius - dot(to_center, to_center) + along * along;
		if (inside < 0)
			continue;
		double entry = along - sqrt(inside);
		if (entry > 1e-6 && entry < *distance) {
			*distance = entry;
			found = sphere;
		}
	}
	return found;
}

static struct vector trace(struct ray ray, int bounces)
{
	double distance;
	const struct sphere *sphere = nearest(&ray, &distance);
	if (!sphere)
		return scale(vector(0.3, 0.5, 0.9), 0.6 + 0.4 * ray.direction.y);
	struct vector point = add(ray.origin, scale(ray.direction, distance));
	struct vector normal = unit(subtract(point, sphere->center));
	struct ray to_sun = {point, unit(vector(-1, 2, -1))};
	double light = dot(normal, to_sun.direction);
	if (light < 0 || nearest(&to_sun, &distance))
		light = 0;
	struct vector color = scale(sphere->color, 0.1 + 0.9 * light);
	if (bounces == 0)
		return color;
	struct ray mirrored = {point, subtract(ray.direction, scale(normal, 2 * dot(normal, ray.direction)))};
	return add(scale(color, 1 - sphere->shine), scale(trace(mirrored, bounces - 1), sphere->shine));
}

static struct vector random_vector(void)
{
	double x = fraction(), y = fraction(), z = fraction();
	return vector(x, y, z);
}

int main(void)
{
	for (int i = 0; i < SPHERES; i++) {
		scene[i].center = add(scale(random_vector(), 10), vector(-5, -5, 7));
		scene[i].color = random_vector();
		scene[i].radius = 0.6 + fraction();
		scene[i].shine = 0.8 * fraction();
	}
	unsigned long hash = 0;
	for (int row = 0; row < HEIGHT; row++) {
		for (int column = 0; column < WIDTH; column++) {
			struct ray ray = {{0, 0, 0}, unit(vector(column - WIDTH / 2, HEIGHT / 2 - row, WIDTH))};
			struct vector color = scale(trace(ray, BOUNCES), 255);
			hash = hash * 31 + ((int)color.x << 16 | (int)color.y << 8 | (int)color.z);
		}
	}
	printf("%lx\n", hash);
	return 0;
}
