// Inline assembly as real programs write it. It prints what it computes, to be compared with another compiler's build.
#include <stdint.h>
#include <stdio.h>

#define SHOW(value) printf("%d: %llx\n", __LINE__, (unsigned long long)(value))
#define APART __attribute__((noinline))

static volatile long one = 1;
__attribute__((used)) static long hidden_from_c = 40;
__attribute__((used)) static long named_only_in_assembly(long x) { return x + hidden_from_c; }
__attribute__((used)) static _Thread_local long per_thread = 77;

__asm__(".macro twice register\n add \\register, \\register\n.endm\n"
        ".text\n.globl doubled\n.type doubled, @function\n"
        "doubled: .cfi_startproc; push %rbx; .cfi_adjust_cfa_offset 8; .cfi_rel_offset %rbx, 0\n"
        "  call named_only_in_assembly; twice %rax; pop %rbx; .cfi_def_cfa_offset 8; ret\n"
        ".cfi_endproc; .size doubled, . - doubled\n"
        ".section .rodata; .balign 8; table: .quad 3, 5, 8; table_end:\n"
        ".globl other_name; .set other_name, named_only_in_assembly\n"
        ".text");
long doubled(long), other_name(long);
extern const long table[] __attribute__((visibility("hidden"))), table_end[] __attribute__((visibility("hidden")));

__attribute__((naked)) static long difference(long a, long b) { __asm__("lea (%rdi), %rax; sub %rsi, %rax; ret"); }

APART static void sizes(void) {
    uint8_t byte = 0x81 * one;
    uint16_t half = 0x1234 * one;
    uint32_t word = 0x12345678 * one;
    uint64_t whole = 0x1122334455667788 * one;
    __asm__("rol $1, %0" : "+q"(byte));
    __asm__("xchg %b0, %h0" : "+Q"(half));
    __asm__("bswap %0" : "+r"(word));
    __asm__("not %k0; add %w1, %w0" : "+r"(whole) : "r"(word));
    SHOW(byte), SHOW(half), SHOW(word), SHOW(whole);
    __asm__("addb %1, %0" : "+q"(byte) : "i"((int8_t)-3));
    __asm__("shl %1, %0; add $%c2, %0; add $%n2, %0; add %3, %0" : "+r"(whole) : "J"(33), "i"(1000), "re"(1l << 40));
    __asm__("shr %b1, %0" : "+r"(word) : "cI"((int)one));
    SHOW(byte), SHOW(whole), SHOW(word);
}

APART static void memory(long *pointer) {
    static long global[2] = {1, 2};
    long local[2] = {3, 4}, old = 5, either = 6 * one;
    __asm__("lock xadd %0, %1" : "+r"(old), "+m"(pointer[1]));
    __asm__("add %1, %0; add %H1, %0; add 8+%2, %0" : "+&r"(old) : "o"(global), "o"(local));
    __asm__("movq %1, %0" : "=m"(local[0]) : "er"(old));
    __asm__("addq $2, %0" : "+rm"(either));
    __asm__("add %a1, %0" : "+r"(either) : "p"(pointer), "m"(*pointer));
    SHOW(pointer[1]), SHOW(local[0]), SHOW(either);
    char from[] = "assembly", to[9], *target = to;
    const char *source = from;
    long count = sizeof from;
    __asm__ volatile("rep movsb" : "+D"(target), "+S"(source), "+c"(count) : : "memory");
    printf("%s %ld %ld\n", to, (long)(target - to), count);
    __asm__("mov %%fs:per_thread@tpoff, %0" : "=r"(old));
    SHOW(old);
}

APART static void ties(long a, long b) {
    long c = a, d = b, e, f;
    __asm__("xchg %0, %1" : "=r"(e), "=r"(f) : "0"(a), "1"(b));
    __asm__("add %2, %0; add %2, %1" : "+&r"(c), "+&r"(d) : "r"(a));
    __asm__("mov $1, %0; add %1, %0; add %2, %0" : "=&r"(a) : "r"(e), "r"(b));
    SHOW(a), SHOW(b), SHOW(c), SHOW(d), SHOW(e), SHOW(f);
    _Bool is_less, is_zero;
    __asm__("cmp %3, %2" : "=@ccl"(is_less), "=@ccz"(is_zero) : "r"(c), "r"(d));
    unsigned long low, high;
    __asm__("mulq %3" : "=a"(low), "=d"(high) : "%0"(-c), "rm"(d));
    SHOW(is_less), SHOW(is_zero), SHOW(low), SHOW(high);
}

// Every register but the stack pointer and the frame pointer is in use.
APART static void pressure(long x) {
    long a = x, b = x + 1, c = x + 2, d = x + 3, e = x + 4, f = x + 5, g = x + 6, h = x + 7, i = x + 8, j = x + 9, k = x + 10;
    long l = x + 11;
    __asm__("add %1, %0; add %2, %1; add %3, %2; add %4, %3; add %5, %4; add %6, %5; add %7, %6; add %8, %7\n"
            "add %9, %8; add %10, %9; add %11, %10; mov %12, %%rbx; add %%rbx, %11"
            : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f), "+r"(g), "+r"(h), "+r"(i), "+r"(j), "+r"(k), "+r"(l)
            : "r"(x * 1000)
            : "rbx");
    SHOW(a ^ b << 4 ^ c << 8 ^ d << 12 ^ e << 16 ^ f << 20 ^ g << 24 ^ h << 28 ^ i << 32 ^ j << 36 ^ k << 40 ^ l << 44);
    register long tenth __asm__("r10") = x;
    __asm__("xor %%r12d, %%r12d; xor %%r15d, %%r15d; neg %%r10" : "+r"(tenth) : : "r12", "r15");
    SHOW(tenth + x);
}

APART static void floats(double x) {
    double root, rest = 17.5 * one, kept = x * 3;
    float single = 2.5f * one;
    long bits, whole;
    __asm__("sqrtsd %1, %0" : "=x"(root) : "x"(x));
    __asm__("addss %0, %0; pxor %%xmm15, %%xmm15; pxor %%xmm1, %%xmm1" : "+x"(single) : : "xmm1", "xmm15");
    __asm__("" : "=r"(bits) : "0"(root));
    __asm__("1: fprem; fnstsw %%ax; test $4, %%ah; jnz 1b" : "+t"(rest) : "u"(x) : "ax");
    __asm__("fistpll %0" : "=m"(whole) : "t"(kept) : "st");
    double sine, cosine, sum;
    __asm__("fsincos" : "=t"(cosine), "=u"(sine) : "0"(0.0));
    __asm__("fadd %2, %0" : "=&t"(sum) : "0"(x), "f"(rest));
    printf("%g %g %lx %g %ld %g %g %g\n", root, single, bits, rest, whole, sine, cosine, sum);
}

APART static int classify(long n) {
    long doubled;
    __asm__ goto("lea (%1, %1), %0; test %1, %1; js %l2; jz %l[zero]" : "=&r"(doubled) : "r"(n) : "cc" : negative, zero);
    return doubled;
negative:
    return -1;
zero:
    return 100;
}

static inline long counted(long n) {
    long total = 0;
    __asm__(".p2align 5\nagain%=: add %1, %0; dec %1; jnz again%=\n"
            ".pushsection sites, \"a\"; .balign 4; .long again%= - .; .popsection"
            : "+r"(total), "+r"(n));
    return total;
}
extern const int __start_sites[], __stop_sites[];

int main(void) {
    long cells[2] = {10, 20};
    sizes(), memory(cells), ties(one * 3, one * 9), pressure(one), floats(one * 4);
    SHOW(doubled(one)), SHOW(other_name(2)), SHOW(table[table_end - table - 1]), SHOW(difference(9, 4));
    SHOW(classify(-one)), SHOW(classify(one - 1)), SHOW(classify(21 * one));
    SHOW(counted(4 * one) + counted(5 * one));
    for (const int *site = __start_sites; site < __stop_sites; site++)
        if (((uintptr_t)site + *site) % 32) puts("a loop is not aligned");
    long pid;
    __asm__ volatile("mov $39, %%eax; syscall" : "=a"(pid) : : "rcx", "r11");
    __asm__(".intel_syntax noprefix; lea rax, [rax + 2 * rax]; .att_syntax" : "+a"(cells[0]));
    SHOW(pid > 0), SHOW(cells[0]);
}
