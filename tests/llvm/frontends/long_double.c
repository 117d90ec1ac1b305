// `long double` as C uses it. It prints exact values, to be compared with another compiler's build.
#include <complex.h>
#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#define SHOW(value) printf("%d: %La\n", __LINE__, (long double)(value))
#define APART __attribute__((noinline))

struct boxed { long double value; };
struct pair { char tag; long double value; };
static volatile long double values[] = {0.1L, -2.5L, 0, -0.0L, 1e4000L, LDBL_TRUE_MIN, LDBL_MIN, INFINITY, 0x1p63L, 1.5e19L, -7e30L};

APART static struct boxed halve(int before, struct boxed box) { return (struct boxed){box.value / 2 + before}; }
APART static struct pair bump(struct pair pair) { return (struct pair){pair.tag + 1, pair.value + 1}; }
APART static long double complex turn(long double complex z) { return __builtin_complex(-cimagl(z), creall(z)); }

APART static long double sum(int count, ...) {
    va_list list;
    va_start(list, count);
    long double total = 0;
    while (count--) {
        total += va_arg(list, long double);
        total *= va_arg(list, double);
    }
    va_end(list);
    return total;
}

APART static long double remainder_of(long double x, long double y) {
    unsigned short status;
    do __asm__("fprem; fnstsw %%ax" : "+t"(x), "=a"(status) : "u"(y));
    while (status & 0x400);
    return x;
}

APART static void one(long double x) {
    SHOW(x * x - x / 3), SHOW(-x), SHOW(fabsl(x)), SHOW(copysignl(3, x)), SHOW(sqrtl(fabsl(x))), SHOW((float)x), SHOW((double)x);
    SHOW(floorl(x)), SHOW(rintl(x)), SHOW(fmaxl(x, 1)), SHOW(fminl(x, -1)), SHOW(fmal(x, 3, 1)), SHOW(ldexpl(x, 3));
    SHOW(__builtin_powil(x, 2)), SHOW((__float128)x * 2);
    printf("%d %d %d %d %d %d %d\n", !!signbit(x), !!isinf(x), !!isnan(x - x), !!isnormal(x), !!isfinite(x), fpclassify(x), x < 1);
    if (fabsl(x) < 100) SHOW((signed char)x), SHOW((int)x), SHOW((long)x), SHOW(lrintl(x)), SHOW(remainder_of(x, 0.03L));
    if (x >= 0 && x < 0x1p64L) SHOW((unsigned long)x), SHOW((unsigned)fmodl(x, 4e9));
    if (fabsl(x) < 0x1p126L) SHOW((__int128)x + 1), SHOW((unsigned __int128)fabsl(x) * 3 + 1);
    union { long double value; struct { unsigned long significand; unsigned short exponent; }; } bits = {x};
    bits.exponent ^= 0x8000;
    SHOW(bits.value), SHOW(bits.significand);
}

int main(void) {
    for (unsigned index = 0; index < sizeof values / sizeof *values; index++) one(values[index]);
    SHOW(halve(1, (struct boxed){values[0]}).value), SHOW(bump((struct pair){1, values[1]}).value);
    long double complex z = turn(__builtin_complex(+values[0], +values[1]));
    SHOW(creall(z)), SHOW(cimagl(z * z)), SHOW(sum(2, values[0], 2.0, values[1], 3.0));
    // A result that is not used must still leave the x87's stack.
    for (int round = 0; round < 20; round++) ((long double (*volatile)(long double))expl)(round);
    long double harmonic = 0;
    for (int n = 1; n < 1000; n++) harmonic += 1.0L / n;
    SHOW(harmonic);
}
