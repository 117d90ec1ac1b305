#include "exceptions.hh"

int through_library(int (*function)(int), int number) {
    Guard guard;
    seen.push_back(number);
    return checked(int(greeting.size())) + function(number);
}
