/* The interpreter has no vDSO. */
#include_next "syscall_arch.h"
#undef VDSO_USEFUL
#undef VDSO_CGT_SYM
#undef VDSO_GETCPU_SYM
