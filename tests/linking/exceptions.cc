#include <iostream>
#include <thread>

#include "exceptions.hh"
#include "expect.h"

static void fail_and_catch() {
    int before = tally();
    try {
        through_library(checked<int>, -2);
        EXPECT(false);
    } catch (const std::exception &error) {
        EXPECT(error.what() == std::string("negative -2") && dynamic_cast<const Failure &>(error).code() == 7);
    }
    EXPECT(tally() == before + 3 && seen == std::vector<int>({1, -2}));
}

int main() {
    EXPECT(tally() == 1 && greeting == "hello");
    fail_and_catch();
    std::thread(fail_and_catch).join();
    try {
        seen.at(5) = 0;
    } catch (const std::out_of_range &) {
        std::cout << "ok" << std::endl;
    }
}
