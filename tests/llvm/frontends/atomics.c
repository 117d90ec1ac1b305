// Prints what each atomic operation of 16 bytes gives, and what it leaves.
#include <stdio.h>

typedef unsigned __int128 wide;
#define ORDER __ATOMIC_SEQ_CST

static wide cell = ((wide)5 << 64) - 1;

static void show(const char *what, wide old) {
    printf("%s %lx %lx, ", what, (long)(old >> 64), (long)old);
    printf("%lx %lx\n", (long)(cell >> 64), (long)cell);
}
#define SHOW(expression) show(#expression, expression)

int main(void) {
    wide operand = ((wide)0xf0f0 << 64) + 3, expected = cell ^ (wide)1 << 100;
    SHOW(__atomic_load_n(&cell, ORDER));
    SHOW(__atomic_compare_exchange_n(&cell, &expected, operand, 0, ORDER, ORDER));
    SHOW(__atomic_compare_exchange_n(&cell, &expected, -operand, 0, ORDER, ORDER));
    SHOW(__atomic_fetch_add(&cell, expected, ORDER));
    SHOW(__atomic_fetch_sub(&cell, operand, ORDER));
    SHOW(__atomic_fetch_nand(&cell, operand, ORDER));
    SHOW(__atomic_fetch_xor(&cell, expected, ORDER));
    SHOW(__atomic_fetch_min(&cell, operand, ORDER));
    SHOW(__atomic_exchange_n(&cell, expected, ORDER));
    __atomic_store_n(&cell, 0, __ATOMIC_RELEASE);
    SHOW(__atomic_load_n(&cell, __ATOMIC_RELAXED));
}
