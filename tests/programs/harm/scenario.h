// Programs made of scenarios, one of which the first argument names. Each prints what it observes, and a test compares
// that with a run without the profiler.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#pragma GCC diagnostic ignored "-Wunused-result"

#define SHOW(expression) printf("%s = %ld\n", #expression, (long)(expression))
#define SCENARIO(name)                                               \
    static void name(void);                                          \
    __attribute__((constructor)) static void register_##name(void) { \
        scenarios[scenario_count++] = (struct scenario){#name, name}; \
    }                                                                \
    static void name(void)

static struct scenario {
    const char *name;
    void (*run)(void);
} scenarios[64];
static int scenario_count;
static char *program, **arguments;

static double clock_ms(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

static double thread_ms(void) { return clock_ms(CLOCK_THREAD_CPUTIME_ID); }

// Reading a CPU clock lets the scheduler switch threads between ticks, and so hides work from them. It is done seldom.
__attribute__((noipa)) static void burn(double ms) {
    for (double end = thread_ms() + ms; ms > 0; ms = end - thread_ms())
        for (double pause = clock_ms(CLOCK_MONOTONIC) + ms; clock_ms(CLOCK_MONOTONIC) < pause;)
            for (volatile int turn = 0; turn < 5000; turn++) {}
}

static pthread_t start(void *(*function)(void *), void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, function, argument) != 0) abort();
    return thread;
}

static int status_of(pid_t child) {
    int status;
    return waitpid(child, &status, 0) == child ? status : -errno;
}

static int count(int index) { return atoi(arguments[index]); }

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    program = argv[0];
    arguments = argv + 2;
    for (int index = 0; argc > 1 && index < scenario_count; index++)
        if (strcmp(scenarios[index].name, argv[1]) == 0) return scenarios[index].run(), 0;
    abort();
}
