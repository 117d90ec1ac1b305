// Each variable is initialized on the line that declares it.
#define OPAQUE __attribute__((noinline))

volatile int seed = 3;

OPAQUE int observe(int number) {
    return number ^ seed;
}

namespace geometry {
enum class Kind : unsigned char { flat, solid = 200 };

struct Vector {
    int x, y;
    static const int dimensions = 2;
    Vector operator+(const Vector &other) const {
        Vector sum{x + other.x, y + other.y};
        return sum;
    }
    int dot(Vector other) const {
        int across = x * other.x;
        return across + observe(y) * other.y;
    }
};

struct Shape {
    Kind kind = Kind::flat;
    virtual long area(int scale) const = 0;
};

struct Named {
    char initial = 'b';
};

struct Box : Shape, Named {
    Vector corner{seed, 4};
    long area(int scale) const override {
        long unscaled = corner.x * corner.y;
        unscaled += observe(initial);
        return unscaled * scale;
    }
};
}

template <typename Number, int count> struct Ring {
    Number items[count];
    int next;
    void push(Number item) {
        items[next] = item;
        next = (next + 1) % count;
    }
};

// It is not trivial to copy, so it travels by its address.
struct Counter {
    int *total;
    int own;
    ~Counter() {
        *total += own;
    }
};

template <typename Action> int repeat(int times, Action action) {
    int last = 0;
    for (int round = 0; round < times; round++)
        last = action(round);
    return last;
}

OPAQUE int consume(Counter counter, int &seen) {
    seen += counter.own;
    int hidden = observe(seen);
    return observe(hidden) + 1;
}

OPAQUE int guarded(int number) {
    int attempts = 1;
    try {
        attempts += observe(number);
        attempts *= observe(attempts);
    } catch (int thrown) {
        attempts = thrown;
    }
    return attempts + number;
}

int main() {
    using namespace geometry;
    Vector a{seed, 2}, b{5, observe(6)};
    Vector c = a + b;
    int total = c.dot(a);
    Box box;
    const Shape *volatile shape = &box;
    total += shape->area(3);
    Ring<double, 2> ring{{0.5, 0.25}, 0};
    for (int index = 0; index < 3; index++)
        ring.push(index * 1.5);
    int offset = observe(10);
    auto accumulate = [&total, offset](int round) {
        int step = round * offset;
        total += observe(step);
        return step;
    };
    int last = repeat(2, accumulate);
    int seen = last;
    int consumed = consume(Counter{&total, 7}, seen);
    total += guarded(consumed);
    return total + ring.items[0] == 0;
}
