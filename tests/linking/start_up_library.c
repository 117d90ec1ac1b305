char events[16];
static volatile int count;

void note(char event) { events[count++] = event; }

__attribute__((constructor(101))) static void soonest(void) { note('b'); }
