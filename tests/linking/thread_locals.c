#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "expect.h"

__thread int own = 3;
static __thread volatile char zeros[100];
static __thread volatile _Alignas(128) long aligned = 9;
static __thread const char *volatile text = "text";

extern __thread long shared, shared_zero;
long *address_of_shared(void);
int read_own(void);
int step_private(void);

static void *check(void *argument) {
    EXPECT(own == 3 && aligned == 9 && zeros[0] == 0 && zeros[99] == 0 && text[3] == 't');
    EXPECT(shared == 40 && shared_zero == 0 && address_of_shared() == &shared);
    volatile long *volatile place = &aligned;
    EXPECT((size_t)place % 128 == 0);
    own++, shared++, shared_zero++, aligned++, zeros[0] = zeros[99] = 1;
    EXPECT(read_own() == 4 && *address_of_shared() == 41);
    EXPECT(step_private() == 7 && step_private() == 9);
    EXPECT(close(-1) == -1 && errno == EBADF);
    return argument;
}

int main(void) {
    check(NULL);
    pthread_t thread;
    void *result = NULL;
    EXPECT(!pthread_create(&thread, NULL, check, &thread) && !pthread_join(thread, &result) && result == &thread);
    EXPECT(own == 4 && shared == 41 && step_private() == 11);
    puts("ok");
}
