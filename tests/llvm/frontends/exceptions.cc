// Exceptions between two halves, each of which one compiler builds: -DEVEN and -DODD.
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <map>
#include <pthread.h>
#include <stdexcept>
#include <string>

struct Trace {
    const char *name;
    long value;
    ~Trace() { std::printf("~%s %ld\n", name, value); }
};

struct Base {
    virtual ~Base() {}
    int code = 5;
};
struct Derived : Base {};

long even(int depth, int kind, double scale);
long odd(int depth, int kind, double scale);

static void fail(int kind) {
    switch (kind) {
    case 0: throw 42;
    case 1: throw Derived();
    case 2: std::map<std::string, int>{{"a", 1}}.at("b"); break;
    case 3: throw "text";
    case 4: pthread_exit(nullptr);
    }
}

// Each half catches something else at each depth, with values live across the call.
template <typename Caught> static long step(long (*next)(int, int, double), int depth, int kind, double scale) {
    Trace trace{"step", depth * 7L + kind};
    long a = depth * 3, b = kind + 11, c = a * b;
    try {
        if (depth == 0) fail(kind);
        return depth == 0 ? 1 : next(depth - 1, kind, scale * 2) + a;
    } catch (const Caught &) {
        std::printf("caught at %d: %ld %ld %ld %g\n", depth, a, b, c, scale);
        if (depth < 3) throw;
        return c;
    } catch (const std::out_of_range &) {
        if (depth == 2) throw std::runtime_error("another");
        throw;
    }
}

#ifdef ODD
long odd(int depth, int kind, double scale) { return step<int>(even, depth, kind, scale); }
#endif

#ifdef EVEN
long even(int depth, int kind, double scale) { return step<Base>(odd, depth, kind, scale); }

static void filtered(int kind) throw(int, std::runtime_error) { even(1, kind, 1); }
static void guarded() noexcept { fail(0); }

int main() {
    for (int kind : {0, 1, 2, 3, 5}) {
        try {
            std::printf("gave %ld\n", even(5, kind, 0.25));
        } catch (const std::exception &error) {
            std::printf("what: %s\n", error.what());
        } catch (...) {
            std::puts("anything");
        }
    }
    std::set_unexpected([] { throw std::runtime_error("filtered"); });
    for (int kind : {0, 3}) {
        try {
            filtered(kind);
        } catch (int number) {
            std::printf("passed %d\n", number);
        } catch (const std::runtime_error &error) {
            std::puts(error.what());
        }
    }
    pthread_t thread;
    pthread_create(&thread, nullptr, [](void *) { return (void *)even(3, 4, 1); }, nullptr);
    pthread_join(thread, nullptr);
    std::set_terminate([] { std::puts("terminated"), std::exit(0); });
    guarded();
    return 1;
}
#endif
