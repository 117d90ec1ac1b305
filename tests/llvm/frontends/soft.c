// Prints the bits of each operation on `_Float16` and `__float128`, on edge values.
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef _Float16 half;
typedef __float128 quad;

static volatile double VALUES[] = {0.0, -0.0, 1.0, -3.5, 0.1, 65504, 2049, 1e-7, 1e18, __builtin_inf(), __builtin_nan("")};
#define COUNT (sizeof VALUES / sizeof *VALUES)

// Which NaN arithmetic gives is open.
#define SHOW(expression)                                                \
    do {                                                                \
        __typeof__(expression) result = (expression);                   \
        unsigned long long bits[2] = {0, 0};                            \
        if (result == result) memcpy(bits, &result, sizeof result);     \
        printf("%s %d: %llx %llx\n", #expression, tag, bits[1], bits[0]); \
    } while (0)

#define BOTH_WAYS(a, b)                  \
    SHOW(a + b); SHOW(a - b); SHOW(a * b); SHOW(a / b); SHOW(a < b); SHOW(a <= b); SHOW(a > b); SHOW(a >= b); \
    SHOW(a == b); SHOW(a != b); SHOW(!(a < b)); SHOW(!(a >= b)); SHOW(__builtin_islessgreater(a, b));         \
    SHOW(__builtin_isunordered(a, b)); SHOW(a < b ? a : -b)

__attribute__((noinline)) quad tenth(quad a, half b, quad c, quad d, quad e, quad f, quad g, quad h, half i, quad j) {
    return a + b + c + d + e + f + g + h * i / j;
}

__attribute__((noinline)) half second(int count, ...) {
    va_list list;
    va_start(list, count);
    double first = va_arg(list, double);
    return first + va_arg(list, double);
}

int main(void) {
    int tag = 0;
    for (unsigned i = 0; i < COUNT; i++) {
        double value = VALUES[i];
        half h = value;
        quad q = (quad)value / 3;
        SHOW(h); SHOW(q); SHOW((half)q); SHOW((quad)h); SHOW((float)q); SHOW((double)q); SHOW((double)h);
        SHOW((half)(float)value); SHOW((quad)(float)value); SHOW(__builtin_fabsf16(h)); SHOW(__builtin_fabsf128(q));
        SHOW(__builtin_isinf(q)); SHOW(__builtin_isnormal(h)); SHOW(__builtin_isfpclass(q, 0x108));
        SHOW(tenth(q, h, 1, 2, 3, 4, 5, 6, h, 0.1q)); SHOW(second(2, value, 1.0));
        if (value > -100 && value < 1e19) {
            SHOW((int64_t)q); SHOW((__int128)(q * 1e15)); SHOW((uint64_t)(q * q / 1e18)); SHOW((quad)(int64_t)value);
            SHOW((quad)((unsigned __int128)(int64_t)value << 60)); SHOW((half)(int64_t)value);
            if (value < 1e5) { SHOW((int)h); SHOW((short)q); SHOW((quad)(int)value); }
        }
#ifdef NATIVE
        SHOW(__builtin_sqrtf16(h)); SHOW(__builtin_floorf16(h)); SHOW(__builtin_fmaxf16(h, 1));
#endif
        for (unsigned j = 0; j < COUNT; j++, tag++) {
            half k = VALUES[j];
            quad r = VALUES[j];
            BOTH_WAYS(h, k);
            BOTH_WAYS(q, r);
            SHOW(__builtin_copysignf16(h, k)); SHOW(__builtin_copysignf128(q, r));
        }
    }
}
