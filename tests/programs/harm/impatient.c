// Never retries a system call. For each letter of its input it does one kind of work, and then counts its failures.
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static char buffer[2 << 20];
static int failures, epoll, noise;
static volatile sig_atomic_t handled;

static void expect(const char *call, long result, long wanted) {
    if (result != wanted) failures++, fprintf(stderr, "%s gave %ld\n", call, result);
}

static long now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static void end_child_after(int microseconds) {
    if (fork() == 0) usleep(microseconds), _exit(0);
}

static void one_round(int with_children) {
    struct epoll_event event;
    for (volatile int turn = 0; turn < 1000000; turn++) {}
    if (with_children) end_child_after(1000);
    long start = now_ms();
    expect("epoll_wait", epoll_wait(epoll, &event, 1, 5), 0);
    expect("its length", now_ms() - start >= 5, 1);
    if (with_children) end_child_after(1000);
    expect("poll", poll(NULL, 0, 5), 0);
    if (with_children) end_child_after(1000);
    expect("read", read(noise, buffer, sizeof buffer), sizeof buffer);
    if (with_children) end_child_after(1000);
    expect("getrandom", getrandom(buffer, sizeof buffer, 0), sizeof buffer);
    while (wait(NULL) > 0) {}
}

// Each restart begins the timeout anew, so this would never end unless someone kept the time.
static void wait_through_a_hail_of_signals(void) {
    struct epoll_event event;
    pid_t parent = getpid(), child = fork();
    while (child == 0 && kill(parent, SIGWINCH) == 0) usleep(5000);
    expect("epoll_wait", epoll_wait(epoll, &event, 1, 200), 0);
    kill(child, SIGKILL), waitpid(child, NULL, 0);
}

static void on_signal(int number) { handled += number == SIGCHLD; }

static void be_interrupted(void) {
    struct epoll_event event;
    sigset_t child, none;
    sigemptyset(&none), sigemptyset(&child), sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);
    signal(SIGCHLD, on_signal);
    end_child_after(1000);
    expect("epoll_pwait", epoll_pwait(epoll, &event, 1, -1, &none), -1);
    expect("the handler", handled, 1);
    wait(NULL), signal(SIGCHLD, SIG_DFL), sigprocmask(SIG_UNBLOCK, &child, NULL);
}

int main(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    epoll = epoll_create1(0), noise = open("/dev/urandom", O_RDONLY);
    struct pollfd input = {0, POLLIN};
    for (char letter = 0; dprintf(1, "%d\n", failures) && read(0, &letter, 1) == 1;) {
        for (int round = 0; letter == 'c' && round < 20; round++) one_round(1);
        while (letter == 'u' && poll(&input, 1, 0) == 0) one_round(0);
        if (letter == 'h') wait_through_a_hail_of_signals();
        if (letter == 'i') be_interrupted();
    }
}
