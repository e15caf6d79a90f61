static inline __attribute__((always_inline)) double halved(double x) {
    return 2 / x;  // @halved
}

static inline __attribute__((always_inline)) double twice_halved(double x) {
    return halved(x) + 1;  // @call_halved
}
