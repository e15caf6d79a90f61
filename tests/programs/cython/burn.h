static volatile double burnt;

/* About half a millisecond. */
static __attribute__((noinline)) double burn(double c) {
    double x = c + 1;
    int i;
    for (i = 0; i < 50000; i++) x = (c + 3) / ((c + 3) / x);
    return burnt = x;
}
