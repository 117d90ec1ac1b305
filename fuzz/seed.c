/* A little of everything that the linker and the scanner read, in few bytes. */
int tentative;
int initialized = 1;
int *pointer = &initialized;
__thread int per_thread __attribute__((tls_model("initial-exec"))) = 2;
extern int optional(void) __attribute__((weak));

__attribute__((constructor)) static void prepare(void) { tentative = 3; }

long f(int index) {
    long result;
    __asm__ volatile("syscall" : "=a"(result) : "a"(39) : "rcx", "r11");
    return result + "text"[index] + *pointer + per_thread + (optional ? optional() : tentative);
}
