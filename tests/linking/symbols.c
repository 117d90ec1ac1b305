#include <string.h>
#include <time.h>
#include <unistd.h>

#include "expect.h"

extern char **environ;

extern int counter;
extern const int limits[3];
extern const char *const names[2];
extern _Alignas(256) char aligned[3];
int count(void);
int (*address_of_count(void))(void);
int (*address_of_puts(void))(const char *);
int call_back(void);
int chosen(void);

int from_main(void) { return 17; }

/* The library has one too, and must use this one. */
int replaceable(void) { return 2; }
int call_replaceable(void);

extern int absent(void) __attribute__((weak));
extern int absent_data __attribute__((weak));

static int (*const volatile functions[])(const char *) = {puts};
static int *const volatile inside = &counter + 1;

static int twice(int number) { return 2 * number; }
static int (*pick(void))(int) { return twice; }
int picked(int) __attribute__((ifunc("pick")));
int (*volatile picked_pointer)(int) = picked;

__attribute__((used, section("numbers"))) static const int first = 30;
__attribute__((used, section("numbers"))) static const int second = 12;
extern const int __start_numbers[], __stop_numbers[];

__attribute__((noinline)) static int dispatch(volatile int number) {
    switch (number) {
    case 0: return count();
    case 1: return from_main() + number;
    case 2: return replaceable() * number;
    case 3: return call_back() - number;
    case 4: return limits[number - 2];
    case 5: return picked(number);
    default: return -1;
    }
}

int main(void) {
    counter = 5;
    EXPECT(count() == 6 && counter == 6 && inside - 1 == &counter);
    EXPECT(limits[2] == 300 && !strcmp(names[1], "second"));
    char *volatile place = aligned;
    EXPECT((size_t)place % 256 == 0 && place[2] == 3);

    EXPECT(address_of_count() == count);
    EXPECT(address_of_puts() == puts && functions[0] == puts);
    EXPECT(call_back() == 18 && call_replaceable() == 2);
    EXPECT(!absent && !&absent_data);
    EXPECT(picked(4) == 8 && picked_pointer == picked && picked_pointer(1) == 2 && chosen() == 7);
    EXPECT(__stop_numbers - __start_numbers == 2 && __start_numbers[0] + __start_numbers[1] == 42);
    EXPECT(dispatch(1) + dispatch(2) + dispatch(3) + dispatch(4) + dispatch(5) == 18 + 4 + 15 + 300 + 10);

    /* libc writes these under other names than the program reads them by. */
    clearenv();
    setenv("TZ", "ABC-3", 1);
    tzset();
    EXPECT(!strcmp(environ[0], "TZ=ABC-3") && !strcmp(tzname[0], "ABC") && timezone == -3 * 3600);
    /* The oldest version of this refuses a null buffer. */
    EXPECT(!strcmp(realpath("/", NULL), "/"));
    fputs("ok\n", stdout);
}
