// Prints the bits and the exceptions of each operation, on edge values and in each rounding mode.
#include <fenv.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static const double VALUES[] = {
    0.0, -0.0, 1.0, -3.0, 0.1, 0x1p63, 0x1.8p63, 0x1.fffffffffffffp1023, 0x1.0000000000001p-1022, 0x1.fffffffp-127,
    __builtin_inf(), __builtin_nan(""),
};
static const uint64_t INTEGERS[] = {0, 1, (1ull << 53) + 1, (1ull << 63) + 1025, -3ull, (1 << 24) + 1};
#define COUNT(array) (sizeof array / sizeof *array)

#define SHOW(expression)                                        \
    do {                                                        \
        feclearexcept(FE_ALL_EXCEPT);                           \
        __typeof__(expression) result = (expression);           \
        int flags = fetestexcept(FE_ALL_EXCEPT);                \
        unsigned long long bits = 0;                            \
        memcpy(&bits, &result, sizeof result);                  \
        printf("%s %d: %llx %x\n", #expression, tag, bits, flags); \
    } while (0)

static double third(double x) { return x / 3; }

int main(void) {
    static const int MODES[] = {FE_TONEAREST, FE_DOWNWARD, FE_UPWARD, FE_TOWARDZERO};
    for (int mode = 0; mode < 4; mode++) {
        fesetround(MODES[mode]);
        int tag = 10000 * mode;
        SHOW(third(1));
        SHOW((third(2), 0));
#ifdef NATIVE
        SHOW(__builtin_flt_rounds());
#endif
        for (unsigned i = 0; i < COUNT(INTEGERS); i++, tag++) {
            uint64_t n = INTEGERS[i];
            SHOW((float)(int64_t)n);
            SHOW((double)(int64_t)n);
            SHOW((double)n);
            SHOW((float)n);
            SHOW((float)(uint32_t)n);
            SHOW((double)((__int128)(int64_t)n * 0x1000000000000001));
        }
        for (unsigned i = 0; i < COUNT(VALUES); i++) {
            double a = VALUES[i];
            SHOW((float)a);
            SHOW(__builtin_sqrt(a));
            SHOW((int64_t)a);
            if (a >= 0 && a < 0x1p64) SHOW((uint64_t)a);
#ifdef NATIVE
            SHOW(__builtin_rint(a));
#endif
            for (unsigned j = 0; j < COUNT(VALUES); j++, tag++) {
                double b = VALUES[j];
                float x = a, y = b;
                SHOW(a + b);
                SHOW(a - b);
                SHOW(a * b);
                SHOW(a / b);
                SHOW(x * y);
                SHOW(a < b);
                SHOW(a == b);
                SHOW(__builtin_isless(a, b));
            }
        }
    }
}
