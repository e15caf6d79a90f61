#include <stdlib.h>
#include <string.h>
#include "kernel.h"

__attribute__((cold, noinline)) void complain(void) { abort(); }

static __attribute__((noinline)) double scaled(double x, int unused, double by) { return x / by / by; }

double __libk_relax(double x, int steps) {  // @def_relax
    if (steps < 0) complain();  // @unlikely
    while (steps--) x = twice_halved(x);  // @call_twice
    return scaled(x, steps, 3) + 1;
}
double relax(double, int) __attribute__((weak, alias("__libk_relax")));

size_t length(const char *text) { return strlen(text) + 1; }
void *(*allocator(void))(size_t) { return malloc; }
void *one_byte(void) { return (char *)malloc(1) + 1; }
