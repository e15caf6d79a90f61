// Things that programs do and that have broken other profilers. The second argument says how often.
#include "scenario.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <semaphore.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <ucontext.h>

static atomic_int done, failures;

static void *churn_heap(void *unused) {
    for (unsigned size = 1; !done; size = size * 31 + 7) {
        void *volatile block = malloc(size % 100000);
        free(block);
    }
    return NULL;
}

SCENARIO(calls_are_never_cut_short) {
    enum { LARGE = 8 << 20 };
    char *buffer = malloc(LARGE);
    int zero = open("/dev/zero", O_RDONLY), epoll = epoll_create1(0), pair[2];
    struct timespec brief = {0, 50000};
    struct epoll_event event;
    sigset_t none;
    sem_t never;
    sigemptyset(&none), sem_init(&never, 0, 0), socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
    setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 100}, sizeof(struct timeval));
#define EXPECT(condition) if (burn(0.05), !(condition)) printf("%s: %s\n", #condition, strerror(errno))
    for (int turn = 0; turn < count(0); turn++) {
        EXPECT(poll(&(struct pollfd){pair[0], POLLIN}, 1, 1) == 0);
        EXPECT(ppoll(NULL, 0, &brief, &none) == 0);
        EXPECT(select(0, NULL, NULL, NULL, &(struct timeval){0, 50}) == 0);
        EXPECT(epoll_wait(epoll, &event, 1, 1) == 0);
        EXPECT(nanosleep(&brief, NULL) == 0);
        EXPECT(sigtimedwait(&none, NULL, &brief) == -1 && errno == EAGAIN);
        EXPECT(sem_timedwait(&never, &brief) == -1 && errno == ETIMEDOUT);
        EXPECT(turn % 8 || (recv(pair[0], buffer, 1, 0) == -1 && errno == EAGAIN));
        EXPECT(read(zero, buffer, LARGE) == LARGE);
        EXPECT(getrandom(buffer, LARGE / 32, 0) == LARGE / 32);
        EXPECT((errno = 1234, burn(0.2), errno == 1234));
    }
    puts("done");
}

static void ignore(int number) {}

// A timer that lags behind its thread finds it asleep. The third argument asks for a handler for SIGURG.
SCENARIO(waits_after_work) {
    if (count(1)) signal(SIGURG, ignore);
    int epoll = epoll_create1(0);
    struct timespec brief = {0, 1000000};
    struct epoll_event event;
    sigset_t none;
    sigemptyset(&none);
#define AFTER_WORK(condition)                                                             \
    for (double end = clock_ms(CLOCK_MONOTONIC) + 0.5; clock_ms(CLOCK_MONOTONIC) < end;) {} \
    if (!(condition)) failures++, printf("%s: %s\n", #condition, strerror(errno))
    for (int turn = 0; turn < count(0); turn++) {
        AFTER_WORK(poll(NULL, 0, 1) == 0);
        AFTER_WORK(ppoll(NULL, 0, &brief, &none) == 0);
        AFTER_WORK(select(0, NULL, NULL, NULL, &(struct timeval){0, 1000}) == 0);
        AFTER_WORK(epoll_wait(epoll, &event, 1, 1) == 0);
        AFTER_WORK(nanosleep(&brief, NULL) == 0);
        AFTER_WORK(usleep(1000) == 0);
        AFTER_WORK(sigtimedwait(&none, NULL, &brief) == -1 && errno == EAGAIN);
    }
    SHOW(failures);
}

SCENARIO(slow_forks_finish) {
    size_t len = (size_t)count(0) << 20;
    char *memory = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, len, MADV_NOHUGEPAGE);
    for (size_t offset = 0; offset < len; offset += 4096) memory[offset] = 1;
    for (int turn = 0; turn < 10; turn++) {
        pid_t child = fork();
        if (child == 0) _exit(turn);
        SHOW(status_of(child));
    }
}

static void *nothing(void *result) { return result; }

static void *fork_many(void *unused) {
    for (int turn = 0; turn < count(0) / 2; turn++) {
        pid_t child = fork();
        if (child == 0) free(strdup("heap")), burn(0.2), pthread_join(start(nothing, NULL), NULL), _exit(7);
        failures += status_of(child) != 7 << 8;
    }
    return NULL;
}

SCENARIO(fork_storm) {
    pthread_t heap = start(churn_heap, NULL), other = start(fork_many, NULL);
    fork_many(NULL), pthread_join(other, NULL);
    done = 1, pthread_join(heap, NULL), SHOW(failures);
}

// The child is static, and fails if a signal reaches it or is pending.
SCENARIO(exec_storm) {
    char *command[] = {"./static", NULL}, *empty[] = {NULL};
    sigset_t all;
    sigfillset(&all);
    for (int turn = 0; turn < count(0); turn++) {
        pid_t child;
        if (turn % 4 == 0) posix_spawn(&child, command[0], NULL, NULL, command, empty);
        else if (turn % 4 == 1) { if ((child = vfork()) == 0) execve(command[0], command, empty), _exit(1); }
        else if ((child = fork()) == 0) {
            if (turn % 4 == 2) sigprocmask(SIG_BLOCK, &all, NULL);
            burn(turn % 16 < 4 ? 15 : 1), execve(command[0], command, empty), _exit(1);
        }
        failures += status_of(child) != 0;
    }
    SHOW(failures);
}

static int lines_in(const char *path) {
    FILE *file = fopen(path, "r");
    int lines = 0;
    for (int letter; file && (letter = getc(file)) != EOF;) lines += letter == '\n';
    if (file) fclose(file);
    return lines;
}

static void *end_somehow(void *turn) {
    if ((long)turn % 64 == 0) burn(1);
    if ((long)turn % 3 == 1) pthread_exit(turn);
    if ((long)turn % 3 == 2) {
        sigset_t all;
        sigfillset(&all), sigwaitinfo(&all, NULL);
    }
    return turn;
}

SCENARIO(short_threads) {
    for (long turn = 0; turn < count(0); turn++) {
        void *result;
        pthread_t thread = start(end_somehow, (void *)turn);
        if (turn % 3 == 2) pthread_cancel(thread);
        pthread_join(thread, &result);
        failures += result != (turn % 3 == 2 ? PTHREAD_CANCELED : (void *)turn);
    }
    SHOW(failures), SHOW(lines_in("/proc/self/maps") < 100), SHOW(lines_in("/proc/self/timers") < 10);
    closefrom(3);
    int file = open("reopened", O_RDWR | O_CREAT | O_TRUNC, 0600);
    burn(100), SHOW(file), SHOW(lseek(file, 0, SEEK_END));
}

static pthread_barrier_t together;

static void *live_thread(void *unused) {
    pthread_barrier_wait(&together), burn(1), pthread_barrier_wait(&together);
    return NULL;
}

SCENARIO(live_threads) {
    pthread_t threads[count(0)];
    pthread_barrier_init(&together, NULL, count(0) + 1);
    for (int index = 0; index < count(0); index++) threads[index] = start(live_thread, NULL);
    pthread_barrier_wait(&together), burn(200), pthread_barrier_wait(&together);
    for (int index = 0; index < count(0); index++) pthread_join(threads[index], NULL);
    SHOW(open("/dev/null", O_RDONLY));
}

__attribute__((noipa)) static void *serial(void *unused) { return burn(count(0) * 16), unused; }

__attribute__((noipa)) static void *parallel(void *unused) { return burn(count(0)), unused; }

SCENARIO(equal_work) {
    pthread_t threads[16];
    serial(NULL);
    for (int index = 0; index < 16; index++) threads[index] = start(parallel, NULL);
    for (int index = 0; index < 16; index++) pthread_join(threads[index], NULL);
    puts("done");
}

static void in_handler(int number) { burn(100), done++; }

static void *near_the_end(void *unused) {
    pthread_attr_t attributes;
    char *end;
    size_t size;
    burn(1), pthread_getattr_np(pthread_self(), &attributes), pthread_attr_getstack(&attributes, (void **)&end, &size);
    volatile char filler[(char *)&size - end - 700];
    filler[0] = 1, burn(100), done += filler[0];
    return NULL;
}

SCENARIO(small_stacks) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes), pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    SHOW(pthread_create(&thread, &attributes, near_the_end, NULL)), pthread_join(thread, NULL);
    size_t size = sysconf(_SC_MINSIGSTKSZ) + 2048, page = getpagesize();
    char *memory = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    stack_t given = {memory + page, 0, size}, told;
    mprotect(memory, page, PROT_NONE), SHOW(sigaltstack(&given, NULL));
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1), sigaltstack(NULL, &told);
    SHOW(done), SHOW(told.ss_sp == given.ss_sp && told.ss_size == size);
}

static ucontext_t home, away;

static void coroutine(void) {
    for (;;) burn(0.02), swapcontext(&away, &home);
}

SCENARIO(stacks_that_come_and_go) {
    for (int turn = 0; turn < count(0); turn++) {
        getcontext(&away);
        away.uc_stack = (stack_t){mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 0, 8192};
        makecontext(&away, coroutine, 0);
        swapcontext(&home, &away), swapcontext(&home, &away), munmap(away.uc_stack.ss_sp, 8192);
    }
    puts("done");
}

// `tls-N.so` are copies of a library with thread-local storage.
SCENARIO(libraries_with_thread_locals) {
    pthread_t threads[] = {start(churn_heap, NULL), start(churn_heap, NULL)};
    for (int index = 0; index < count(0); index++) {
        char name[32];
        snprintf(name, sizeof name, "./tls-%d.so", index);
        int (*touch)(void) = dlsym(dlopen(name, RTLD_NOW), "touch");
        failures += touch() != 1, burn(1);
    }
    done = 1, pthread_join(threads[0], NULL), pthread_join(threads[1], NULL), SHOW(failures);
}
