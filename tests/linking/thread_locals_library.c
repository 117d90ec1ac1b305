__thread long shared = 40, shared_zero;
extern __thread int own;
/* Two in one function make compilers use the local-dynamic model. */
static __thread int first = 5, second;

long *address_of_shared(void) { return &shared; }
int read_own(void) { return own; }
int step_private(void) { return ++first + ++second; }
