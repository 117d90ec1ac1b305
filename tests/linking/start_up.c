#include <string.h>

#include "expect.h"

extern char events[];
void note(char event);

static void early(void) { note('a'); }
__attribute__((used, section(".preinit_array"))) static void (*const preinit)(void) = early;

__attribute__((constructor)) static void plain(void) { note('e'); }
__attribute__((constructor(1000))) static void late(void) { note('d'); }
__attribute__((constructor(200))) static void soon(void) { note('c'); }

static void handler(void) { note('f'); }
__attribute__((destructor)) static void first_destructor(void) { note('g'); }
__attribute__((destructor(300))) static void second_destructor(void) { note('h'); }
__attribute__((destructor(101))) static void last_destructor(void) { puts(strcmp(events, "abcdefgh") ? events : "ok"); }

int main(void) { atexit(handler); }
