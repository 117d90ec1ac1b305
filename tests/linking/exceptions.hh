#include <stdexcept>
#include <string>
#include <vector>

// Both units have a copy of everything here, and the program must have one.
inline int &tally() {
    static int count;
    return count;
}

inline std::string greeting = (++tally(), "hello");
inline thread_local std::vector<int> seen{1};

struct Guard {
    ~Guard() { ++tally(); }
};

struct Failure : std::runtime_error {
    using runtime_error::runtime_error;
    virtual int code() const { return 7; }
};

template <class Number> __attribute__((noinline)) Number checked(Number number) {
    Guard guard;
    if (number < 0)
        throw Failure("negative " + std::to_string(number));
    return number;
}

int through_library(int (*function)(int), int number);
