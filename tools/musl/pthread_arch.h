/* There is one thread, and start.c has its descriptor. */
extern struct __pthread __only_thread;
#define __get_tp() ((uintptr_t)&__only_thread)

#define MC_PC gregs[REG_RIP]
