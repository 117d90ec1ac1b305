/* Each pair NAME.c and NAME_library.c is one program that checks itself. It prints "ok" only if all holds. */
#include <stdio.h>
#include <stdlib.h>

#define EXPECT(condition) ((condition) ? (void)0 : (printf("%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(1)))
