/* musl makes its other atomic operations of these. */
#define a_cas a_cas
static inline int a_cas(volatile int *place, int expected, int new) {
    return __sync_val_compare_and_swap(place, expected, new);
}

#define a_cas_p a_cas_p
static inline void *a_cas_p(volatile void *place, void *expected, void *new) {
    return __sync_val_compare_and_swap((void *volatile *)place, expected, new);
}

#define a_crash __builtin_trap
