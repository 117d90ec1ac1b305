/* Two halves of a program, each of which one compiler builds: CALLER and CALLEE. */
#include <cpuid.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

typedef unsigned __int128 wide;
struct floats { float x, y, z; };
struct mixed { double d; char c[3]; };
struct large { long words[5]; };
struct aligned { _Alignas(32) int n; };

struct floats scale(struct floats, float);
struct mixed bump(struct mixed);
struct large reverse(int, struct large, struct aligned);
wide last_register(long, long, long, long, long, wide, long, wide);
signed char narrow(signed char, unsigned short, bool);
double sum(int, ...);
_Complex float conjugate(_Complex float);
unsigned vendor(void);
long own_id(void);

#ifdef CALLEE
struct floats scale(struct floats f, float by) { return (struct floats){f.x * by, f.y * by, f.z * by}; }
struct mixed bump(struct mixed m) { m.d += m.c[2]++; return m; }
struct large reverse(int more, struct large l, struct aligned a) {
    struct large r;
    for (int i = 0; i < 5; i++) r.words[i] = l.words[4 - i] + more + a.n;
    return r;
}
wide last_register(long a, long b, long c, long d, long e, wide f, long g, wide h) {
    return (f * g + h) / (a + b + c + d + e);
}
signed char narrow(signed char a, unsigned short b, bool c) { return c ? a - b / 256 : 0; }
double sum(int count, ...) {
    va_list list, again;
    va_start(list, count);
    va_copy(again, list);
    double total = va_arg(again, struct floats).z;
    while (count--) {
        float factor = va_arg(list, struct floats).y;
        total += factor * va_arg(list, int);
    }
    va_end(again);
    va_end(list);
    return total;
}
_Complex float conjugate(_Complex float z) { return ~z; }
unsigned vendor(void) {
    unsigned a, b, c, d;
    __cpuid_count(0, 0, a, b, c, d);
    return b ^ c * 3 ^ d * 5;
}
long own_id(void) {
    long id;
    __asm__ volatile("syscall" : "=a"(id) : "a"(39L) : "rcx", "r11", "memory");
    return id;
}
#endif

#ifdef CALLER
int getpid(void);

int main(void) {
    struct floats f = scale((struct floats){1, 2, 3}, 1.5f);
    struct mixed m = bump((struct mixed){0.25, {1, 2, 3}});
    struct large l = reverse(10, (struct large){{1, 2, 3, 4, 5}}, (struct aligned){100});
    wide w = last_register(1, 2, 3, 4, 5, (wide)7 << 70 | 9, 11, (wide)13 << 100 | 17);
    _Complex float z = conjugate(__builtin_complex(1.0f, 2.0f));
    printf("%g %g %g, %g %d, %ld %ld\n", f.x, f.y, f.z, m.d, m.c[2], l.words[0], l.words[4]);
    printf("%lx %lx, %d\n", (long)(w >> 64), (long)w, narrow(-3, 65535, true));
    printf("%g, %g %g\n", sum(5, f, 2, f, 2, f, 2, f, 2, f, 2), __real__ z, __imag__ z);
    printf("%x %d\n", vendor(), own_id() == getpid());
}
#endif
