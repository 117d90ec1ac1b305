#include <stdio.h>

int counter;
const int limits[3] = {100, 200, 300};
const char *const names[2] = {"first", "second"};
_Alignas(256) char aligned[3] = {1, 2, 3};

int count(void) { return ++counter; }
int (*address_of_count(void))(void) { return count; }
int (*address_of_puts(void))(const char *) { return puts; }

int from_main(void);
int call_back(void) { return from_main() + 1; }

__attribute__((weak)) int replaceable(void) { return 1; }
int call_replaceable(void) { return replaceable(); }

static int seven(void) { return 7; }
static int (*choose(void))(void) { return seven; }
int chosen(void) __attribute__((ifunc("choose")));
