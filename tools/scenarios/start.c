// What every scenario's program starts with. It needs no libc, which keeps a link short.
#include <elf.h>

#define HIDDEN __attribute__((visibility("hidden")))

static long kernel(long number, long first, long second, long third) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third) : "rcx", "r11", "memory");
    return number;
}

#ifdef NOTE
// Assembled units name these and IL does not, and GNU ld searches an archive again whenever a name is new.
__asm__(".globl _GLOBAL_OFFSET_TABLE_, __tls_get_addr");

HIDDEN void note(int value) { kernel(1, 1, (long)&value, sizeof value); }
#else
typedef void (*Function)(void);
HIDDEN void note(int);
HIDDEN extern Function __init_array_start[], __init_array_end[], __fini_array_start[], __fini_array_end[];
extern int __start_table[], __stop_table[];
__attribute__((used, section("table"))) static int first_entry = 0;

#ifdef STATIC
HIDDEN extern Elf64_Ehdr __ehdr_start;
HIDDEN extern Elf64_Rela __rela_iplt_start[], __rela_iplt_end[];

// What the loader would do: thread-locals and IFUNCs.
static void prepare(void) {
    static void *area[64];
    void **pointer = &area[63];
    Elf64_Phdr *segments = (Elf64_Phdr *)((char *)&__ehdr_start + __ehdr_start.e_phoff);
    for (Elf64_Phdr *it = segments; it < segments + __ehdr_start.e_phnum; it++)
        for (unsigned byte = 0; it->p_type == PT_TLS && byte < it->p_filesz; byte++)
            ((volatile char *)pointer - ((it->p_memsz + it->p_align - 1) & -it->p_align))[byte] = ((char *)it->p_vaddr)[byte];
    *pointer = pointer;
    kernel(158, 0x1002, (long)pointer, 0);
    for (Elf64_Rela *it = __rela_iplt_start; it < __rela_iplt_end; it++)
        *(long *)it->r_offset = ((long (*)(void))it->r_addend)();
}
#else
static void prepare(void) {}
#endif

__attribute__((force_align_arg_pointer)) void _start(void) {
    prepare();
    for (Function *it = __init_array_start; it < __init_array_end; it++)
        (*it)();
    for (int *it = __start_table; it < __stop_table; it++)
        note(*it);
    for (Function *it = __fini_array_end; it > __fini_array_start; it--)
        it[-1]();
    kernel(60, 0, 0, 0);
}
#endif
