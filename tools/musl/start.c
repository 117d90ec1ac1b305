/* The interpreter calls main itself, so musl's start-up and exit are a constructor and destructors here. They come with
 * the state that they set up. */
#include <string.h>

#include "libc.h"
#include "pthread_impl.h"
#include "stdio_impl.h"

struct __libc __libc;
size_t __hwcap;
char **__environ, *__progname, *__progname_full;
weak_alias(__environ, environ);
weak_alias(__progname, program_invocation_short_name);
weak_alias(__progname_full, program_invocation_name);

struct pthread __only_thread = {
    .self = &__only_thread,
    .prev = &__only_thread,
    .next = &__only_thread,
    .locale = &__libc.global_locale,
    .robust_list.head = &__only_thread.robust_list.head,
};

static void start(int count, char **arguments, char **environment) {
    for (__environ = environment; *environment; environment++) {}
    libc.auxv = (size_t *)(environment + 1);
    libc.page_size = 4096;
    __only_thread.tid = __syscall(SYS_gettid);
    if (count > 0) {
        char *slash = strrchr(arguments[0], '/');
        __progname_full = arguments[0];
        __progname = slash ? slash + 1 : arguments[0];
    }
}

/* Destructors run from the last to the first: exit handlers, then the program's own, and then streams are flushed. */
__attribute__((used, section(".preinit_array"))) static void *starts = start;
__attribute__((used, section(".fini_array.00000"))) static void *flushes = __stdio_exit;
__attribute__((used, section(".fini_array"))) static void *runs_handlers = __funcs_on_exit;
