/* Preloaded, it sends each thread a signal at $EMPTY_HANDLER_RATE, from a perf event, to a handler that does nothing.
 * No sampler that runs in a signal handler can cost less. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

struct start {
    void *(*routine)(void *);
    void *argument;
};

static void ignore(int number) { (void)number; }

static int open_clock(void) {
    struct perf_event_attr attr = {
        .size = sizeof attr, .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = 1000000000 / atoi(getenv("EMPTY_HANDLER_RATE")), .exclude_kernel = 1, .exclude_hv = 1,
    };
    struct f_owner_ex owner = {F_OWNER_TID, gettid()};
    int event = syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (event < 0 || fcntl(event, F_SETSIG, SIGURG) || fcntl(event, F_SETOWN_EX, &owner) || fcntl(event, F_SETFL, O_ASYNC)) {
        perror("the empty handler's perf event");
        _exit(1);
    }
    return event;
}

static void open_lasting_clock(void) { open_clock(); }

static void *run_thread(void *pointer) {
    struct start start = *(struct start *)pointer;
    free(pointer);
    int event = open_clock();
    void *result = start.routine(start.argument);
    close(event);
    return result;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *), void *argument) {
    __typeof__(pthread_create) *next = dlsym(RTLD_NEXT, "pthread_create");
    struct start *start = malloc(sizeof *start);
    *start = (struct start){routine, argument};
    return next(thread, attributes, run_thread, start);
}

__attribute__((constructor)) static void begin(void) {
    sigaction(SIGURG, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, NULL);
    pthread_atfork(NULL, NULL, open_lasting_clock);
    open_lasting_clock();
}
