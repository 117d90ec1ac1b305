/* Each variable is initialized on the line that declares it. */
#include <stdarg.h>
#include <string.h>

#define OPAQUE __attribute__((noinline))

enum suit { clubs, hearts = 5, spades = -2 };
struct pair { short low; long high; };
struct big { double weights[3]; struct pair pair; unsigned flags : 3; int sign : 4; };
union bits { float real; unsigned whole; };
typedef struct node { struct node *next; int key; } node;

volatile int seed = 3;
_Thread_local long calls;

OPAQUE int observe(int number) {
    calls += number;
    return number ^ seed;
}

static int clamp(int number, int low, int high) {
    if (number < low)
        return low;
    int above = number - high;
    return above > 0 ? high : number;
}

OPAQUE unsigned gcd(unsigned a, unsigned b) {
    while (b != 0) {
        unsigned rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

OPAQUE long sum(const int *numbers, int count) {
    long total = 0;
    for (int index = 0; index < count; index++) {
        int number = clamp(numbers[index], 2, 7);
        if (number & 1) {
            long square = number * number;
            total += square;
        } else {
            total -= observe(number);
        }
    }
    return total;
}

static struct pair split(long number) {
    struct pair halves = {number & 0xff, number >> 8};
    halves.high += observe(halves.low);
    return halves;
}

OPAQUE struct big scale(struct big big, float factor, char tag) {
    union bits bits = {factor};
    for (int index = 0; index < 3; index++)
        big.weights[index] *= factor;
    big.flags = bits.whole >> 29;
    big.sign = observe(tag) & 7;
    return big;
}

OPAQUE long many(int a, int b, int c, int d, int e, int f, int g, double h) {
    long first = observe(a) + b * c;
    long second = observe(d) * e + f;
    double third = h * observe(g);
    return first + second + third + a + b + c + d + e + f + g;
}

OPAQUE int depth(const node *list, int above) {
    if (!list)
        return above;
    int below = depth(list->next, above + list->key);
    return observe(below) + above;
}

OPAQUE int shadows(int count, enum suit suit) {
    int number = count;
    _Alignas(64) int aligned[2] = {count, suit};
    {
        int number = observe(count) + 100;
        aligned[0] += observe(number);
    }
    switch (suit) {
    case hearts:
        number += 5;
        break;
    case spades:
        number = observe(aligned[count & 1]);
        break;
    default:
        number = 0;
    }
    unsigned __int128 wide = (unsigned __int128)number << 70 | count;
    number += observe(wide >> 70);
    return number + (int)wide;
}

OPAQUE int varying(int count) {
    static int visits = 10;
    int row[count]; memset(row, 0, sizeof row);
    row[count - 1] = visits++;
    return observe(row[0]) + row[count - 1];
}

int main(void) {
    int numbers[5] = {1, 4, 9, 6, seed};
    long total = sum(numbers, 5);
    unsigned divisor = gcd(seed * 28, 36);
    struct pair halves = split(total + 1000);
    struct big big = {{1.5, -2, seed}, halves, 1, -3};
    struct big scaled = scale(big, 2.5f, 'x');
    node last = {0, 7}, first = {&last, seed};
    total += many(1, 2, seed, 4, 5, 6, divisor, 0.5);
    total += depth(&first, 0);
    total += shadows(seed, hearts) + shadows(2, spades);
    total += varying(seed);
    total += scaled.weights[2] + halves.low;
    return total == 0;
}
