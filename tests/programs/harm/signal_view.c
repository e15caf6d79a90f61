// What a program sees of SIGURG, the profiler's signal, and of the fault signals, which the profiler's guard shares.
#include "scenario.h"

#include <dlfcn.h>
#include <semaphore.h>
#include <setjmp.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/time.h>

static atomic_int calls;
static siginfo_t last;
static sem_t handled;
static sigjmp_buf landing;
static const struct timespec at_once;

static sigset_t *only(int number) {
    static __thread sigset_t set;
    sigemptyset(&set);
    if (number) sigaddset(&set, number);
    return &set;
}

static sigset_t *all(void) {
    static __thread sigset_t set;
    sigfillset(&set);
    return &set;
}

static int blocked(void) {
    sigset_t set;
    pthread_sigmask(SIG_BLOCK, NULL, &set);
    return sigismember(&set, SIGURG);
}

static int pending(void) {
    sigset_t set;
    sigpending(&set);
    return sigismember(&set, SIGURG);
}

static void note(int number, siginfo_t *info, void *context) {
    last = *info;
    calls++;
    sem_post(&handled);
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags) {
    sigaction(number, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags}, NULL);
}

static void show_action(int number) {
    struct sigaction action;
    sigaction(number, NULL, &action);
    const char *handler = action.sa_handler == SIG_DFL ? "default" : action.sa_handler == SIG_IGN ? "ignored" : "own";
    printf("signal %d: %s, flags %x\n", number, handler, action.sa_flags);
}

SCENARIO(state) {
    burn(20);
    show_action(SIGURG), show_action(SIGSEGV), show_action(SIGBUS), show_action(SIGPIPE), show_action(SIGCHLD);
    stack_t stack;
    sigaltstack(NULL, &stack);
    SHOW(stack.ss_flags), SHOW(blocked()), SHOW(pending());
}

SCENARIO(handlers) {
    handle(SIGURG, note, 0);
    burn(40);
    SHOW(calls);
    raise(SIGURG), SHOW(calls), SHOW(last.si_code);
    kill(getpid(), SIGURG), SHOW(calls), SHOW(last.si_code);
    pthread_kill(pthread_self(), SIGURG), SHOW(calls), SHOW(last.si_code), SHOW(last.si_pid == getpid());
    sigqueue(getpid(), SIGURG, (union sigval){42}), SHOW(last.si_value.sival_int);
    handle(SIGURG, note, SA_RESETHAND);
    burn(20), show_action(SIGURG);
    raise(SIGURG), raise(SIGURG), SHOW(calls), show_action(SIGURG);
    SHOW(signal(SIGURG, SIG_IGN) == SIG_DFL), show_action(SIGURG);
    siginterrupt(SIGURG, 1), show_action(SIGURG);
}

SCENARIO(masks) {
    handle(SIGURG, note, 0);
    sigprocmask(SIG_BLOCK, only(SIGURG), NULL);
    burn(30), SHOW(blocked()), SHOW(pending());
    raise(SIGURG), raise(SIGURG), kill(getpid(), SIGURG);
    burn(30), SHOW(calls), SHOW(pending());
    sigprocmask(SIG_UNBLOCK, only(SIGURG), NULL);
    SHOW(calls), SHOW(pending());
    sighold(SIGURG), raise(SIGURG), signal(SIGURG, SIG_IGN), SHOW(pending());
    SHOW(sigprocmask(99, all(), NULL)), SHOW(errno);
}

SCENARIO(bsd_masks) {
    sigprocmask(SIG_BLOCK, only(SIGURG), NULL);
    SHOW(sigsetmask(0)), SHOW(blocked());
    sigblock(1 << (SIGURG - 1));
    burn(30), SHOW(blocked()), SHOW(pending()), SHOW(sigblock(0));
}

static void block_all(int number, siginfo_t *info, void *context) { sigprocmask(SIG_BLOCK, all(), NULL); }

SCENARIO(masks_restored_by_jumps_and_returns) {
    handle(SIGURG, note, 0), handle(SIGUSR1, block_all, 0);
    if (sigsetjmp(landing, 1) == 0) sigprocmask(SIG_BLOCK, all(), NULL), siglongjmp(landing, 1);
    raise(SIGURG), SHOW(calls), SHOW(blocked());
    raise(SIGUSR1), SHOW(blocked());
}

static void raise_again(int number, siginfo_t *info, void *context) {
    if (calls++ > 0) return;
    burn(20), SHOW(blocked()), SHOW(pending());
    raise(SIGURG), SHOW(pending());
    sigprocmask(SIG_SETMASK, all(), NULL), SHOW(calls);
}

SCENARIO(inside_its_own_handler) {
    handle(SIGURG, raise_again, 0);
    raise(SIGURG), SHOW(calls), SHOW(blocked());
}

static void wait_briefly(int number, siginfo_t *info, void *context) {
    int cut_short = 0;
    for (int turn = 0; turn < 100; turn++) burn(1), cut_short += ppoll(NULL, 0, &(struct timespec){0, 1000}, only(0));
    SHOW(cut_short);
}

SCENARIO(waiting_inside_a_handler_that_blocks_all) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = wait_briefly, .sa_mask = *all()}, NULL);
    raise(SIGUSR1);
}

SCENARIO(waits) {
    handle(SIGURG, note, 0);
    sigprocmask(SIG_BLOCK, all(), NULL);
    int found = 0, epoll = epoll_create1(0);
    for (int turn = 0; turn < 200; turn++) burn(0.2), found += sigtimedwait(all(), NULL, &at_once) != -1;
    SHOW(found);
    raise(SIGURG), sigwait(all(), &found), SHOW(found);
    kill(getpid(), SIGURG), SHOW(sigwaitinfo(all(), &last)), SHOW(last.si_code), SHOW(calls);
    struct epoll_event event;
    raise(SIGURG), SHOW(sigsuspend(only(0))), SHOW(calls), SHOW(blocked());
    raise(SIGURG), SHOW(ppoll(NULL, 0, NULL, only(0))), SHOW(calls);
    raise(SIGURG), SHOW(pselect(0, NULL, NULL, NULL, NULL, only(0))), SHOW(calls);
    raise(SIGURG), SHOW(epoll_pwait(epoll, &event, 1, -1, only(0))), SHOW(calls);
}

static void *wait_for_two(void *unused) {
    SHOW(blocked());
    for (int turn = 0; turn < 2; turn++) SHOW(sigwaitinfo(only(SIGURG), NULL)), sem_post(&handled);
    return NULL;
}

SCENARIO(thread_that_waits) {
    sigprocmask(SIG_BLOCK, all(), NULL);
    pthread_t waiter = start(wait_for_two, NULL);
    burn(20), kill(getpid(), SIGURG), sem_wait(&handled);
    pthread_kill(waiter, SIGURG), pthread_join(waiter, NULL);
}

static void *unblock_when_told(void *go) {
    sem_wait(go), burn(10), SHOW(calls), SHOW(pending()), SHOW(blocked());
    sigprocmask(SIG_UNBLOCK, only(SIGURG), NULL), SHOW(calls);
    return NULL;
}

SCENARIO(handler_set_while_threads_block) {
    static sem_t go;
    sigprocmask(SIG_BLOCK, only(SIGURG), NULL), raise(SIGURG);
    pthread_t other = start(unblock_when_told, &go);
    burn(10), handle(SIGURG, note, 0), pthread_kill(other, SIGURG);
    sem_post(&go), pthread_join(other, NULL);
    SHOW(sigsuspend(only(0))), SHOW(calls);
}

static void *spin(void *unused) {
    sem_post(&handled);
    for (;;) {}
}

SCENARIO(none_lost_on_a_busy_thread) {
    handle(SIGURG, note, SA_RESTART);
    pthread_t busy = start(spin, NULL);
    sem_wait(&handled);
    for (int turn = 0; turn < 500; turn++) {
        pthread_kill(busy, SIGURG);
        if (sem_timedwait(&handled, &(struct timespec){time(NULL) + 30}) != 0) break;
    }
    SHOW(calls);
}

static atomic_int busy_id;

static void *spin_unblocked_by_a_raw_call(void *unused) {
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, only(0), NULL, 8);
    busy_id = gettid(), sem_post(&handled);
    for (;;) {}
}

// As Go does it: a thread is started with all blocked, and gets one signal at a time.
SCENARIO(none_lost_when_sent_by_raw_calls) {
    burn(20), handle(SIGURG, note, SA_RESTART), sigprocmask(SIG_BLOCK, all(), NULL);
    start(spin_unblocked_by_a_raw_call, NULL), sem_wait(&handled);
    for (int turn = 0; turn < 500; turn++) {
        syscall(SYS_tgkill, getpid(), busy_id, SIGURG);
        if (sem_timedwait(&handled, &(struct timespec){time(NULL) + 30}) != 0) break;
    }
    SHOW(calls);
}

// libc changes every thread's ids with the signal that the timers fall back to.
SCENARIO(changing_ids_beside_a_handler) {
    handle(SIGURG, note, 0);
    start(spin, NULL), sem_wait(&handled);
    for (int turn = 0; turn < 20; turn++) burn(2), calls += setgid(getgid());
    SHOW(calls);
}

static int read_signal(int file) {
    struct signalfd_siginfo info;
    return read(file, &info, sizeof info) > 0 ? info.ssi_signo : -errno;
}

SCENARIO(descriptor) {
    sigprocmask(SIG_BLOCK, all(), NULL);
    int file = signalfd(-1, all(), SFD_NONBLOCK), found = 0;
    start(spin, NULL), sem_wait(&handled);
    for (int round = 0; round < 2; round++) {
        for (int turn = 0; turn < 100; turn++) burn(0.3), found += read_signal(file) != -EAGAIN;
        SHOW(found);
        kill(getpid(), SIGURG);
        for (struct pollfd wait = {file, POLLIN}; (found = read_signal(file)) == -EAGAIN;) poll(&wait, 1, 1);
        SHOW(found), SHOW(read_signal(file));
        raise(SIGURG), SHOW(pending()), SHOW(read_signal(file)), SHOW(blocked());
        found = 0;
    }
}

SCENARIO(descriptor_made_late) {
    sigprocmask(SIG_BLOCK, only(SIGURG), NULL);
    burn(30), raise(SIGURG);
    int file = signalfd(-1, only(SIGURG), SFD_NONBLOCK);
    burn(30), SHOW(read_signal(file)), SHOW(read_signal(file));
}

SCENARIO(across_fork_and_exec) {
    char *command[] = {program, "state", NULL};
    pid_t child;
    signal(SIGURG, SIG_IGN);
    posix_spawn(&child, program, NULL, NULL, command, environ), SHOW(status_of(child));
    handle(SIGURG, note, 0), sigprocmask(SIG_BLOCK, only(SIGURG), NULL), raise(SIGURG);
    if ((child = fork()) == 0) state(), _exit(0);
    SHOW(status_of(child));
    if ((child = vfork()) == 0) sigprocmask(SIG_SETMASK, only(0), NULL), execv(program, command), _exit(1);
    SHOW(status_of(child)), SHOW(blocked()), SHOW(calls);
    posix_spawn(&child, program, NULL, NULL, command, environ), SHOW(status_of(child));
    execv(program, command);
}

// A sample that comes while the signal is handed to the kernel must not take its place.
SCENARIO(pending_across_many_execs) {
    if (getenv("AFTER_EXEC")) _exit(pending());
    int kept = 0;
    setenv("AFTER_EXEC", "1", 1), sigprocmask(SIG_BLOCK, only(SIGURG), NULL);
    for (int round = 0; round < 100; round++) {
        pid_t child = fork();
        if (child == 0) raise(SIGURG), burn(4), execl(program, program, "pending_across_many_execs", NULL), _exit(0);
        kept += status_of(child) != 0;
    }
    SHOW(kept);
}

SCENARIO(through_a_shell) {
    char line[4096];
    snprintf(line, sizeof line, "'%s' state; '%s' state | cat", program, program);
    SHOW(system(line));
}

SCENARIO(own_timers) {
    timer_t timer;
    handle(SIGURG, note, 0), handle(SIGPROF, note, 0), handle(SIGVTALRM, note, 0);
    struct itimerval soon = {.it_value = {0, 5000}};
    for (setitimer(ITIMER_PROF, &soon, NULL); calls < 1;) {}
    for (setitimer(ITIMER_VIRTUAL, &soon, NULL); calls < 2;) {}
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGURG, .sigev_value = {7}};
    timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer);
    for (timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 5000000}}, NULL); calls < 3;) {}
    burn(30), SHOW(calls), SHOW(last.si_code), SHOW(last.si_value.sival_int);
}

static void jump_out(int number, siginfo_t *info, void *context) {
    last = *info;
    siglongjmp(landing, 1);
}

static void fault(void) { *(volatile int *)16 = 1; }

SCENARIO(faults) {
    handle(SIGSEGV, jump_out, 0), handle(SIGBUS, jump_out, 0);
    for (double end = thread_ms() + 50; thread_ms() < end;)
        if (sigsetjmp(landing, 1) == 0) fault();
    SHOW(last.si_signo), SHOW(last.si_addr);
    volatile char *beyond = mmap(NULL, 4096, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
    if (sigsetjmp(landing, 1) == 0) SHOW(*beyond);
    SHOW(last.si_signo);
    signal(SIGSEGV, SIG_DFL), fault();
}

static struct sigaction older;

static void pass_on(int number, siginfo_t *info, void *context) {
    calls++;
    older.sa_sigaction(number, info, context);
}

SCENARIO(fault_handlers_chained_past_the_hooks) {
    int (*direct)(int, const struct sigaction *, struct sigaction *) = dlsym(dlopen("libc.so.6", RTLD_NOW), "sigaction");
    handle(SIGSEGV, jump_out, 0);
    direct(SIGSEGV, &(struct sigaction){.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO}, &older);
    for (int turn = 0; turn < 2; turn++) {
        burn(30);
        if (sigsetjmp(landing, 1) == 0) fault();
        SHOW(calls);
        direct(SIGSEGV, &older, NULL);
    }
}
