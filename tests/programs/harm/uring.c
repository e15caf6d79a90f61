// Waits in io_uring_enter, made by raw system calls as liburing makes them. No signal is used, so none may end early.
#include "scenario.h"

#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/syscall.h>

// Newer than some systems' headers.
enum { EXTENDED_ARGUMENT = 1 << 3, REGISTERED_RING = 1 << 4, REGISTER_RING_FDS = 20 };

struct ring {
    int descriptor, file, flags;
    struct io_uring_sqe *entries;
    atomic_uint *submitted, *taken, *completed;
};

static char buffer[4 << 20];
static atomic_int early, wrong;

static struct ring open_ring(void) {
    struct io_uring_params p = {0};
    int file = syscall(SYS_io_uring_setup, 8, &p);
    if (file < 0) perror("io_uring_setup"), exit(77);
    char *shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, IORING_OFF_SQ_RING);
    for (int index = 0; index < 8; index++) ((unsigned *)(shared + p.sq_off.array))[index] = index;
    return (struct ring){file, file, 0, mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, IORING_OFF_SQES),
                         (void *)(shared + p.sq_off.tail), (void *)(shared + p.cq_off.head), (void *)(shared + p.cq_off.tail)};
}

static void queue(struct ring *ring, struct io_uring_sqe entry) {
    ring->entries[*ring->submitted & 7] = entry;
    ++*ring->submitted;
}

static long enter(struct ring *ring, int submissions, int completions, struct __kernel_timespec *timeout) {
    struct { __u64 mask, sizes, timeout; } argument = {0, 0, (long)timeout};
    int flags = IORING_ENTER_GETEVENTS | ring->flags | (timeout ? EXTENDED_ARGUMENT : 0);
    long result = syscall(SYS_io_uring_enter, ring->file, submissions, completions, flags, timeout ? &argument : NULL,
                          timeout ? sizeof argument : 0);
    return result < 0 ? -errno : result;
}

// The read is done within the call, so that ticks fall there; one from tmpfs would not be. The wait is for the timeout.
static void read_and_wait(struct ring ring, struct __kernel_timespec *timeout) {
    int file = open("/dev/zero", O_RDONLY);
    struct __kernel_timespec brief = {0, 300000};
    for (int turn = 0; turn < 150; turn++) {
        queue(&ring, (struct io_uring_sqe){IORING_OP_READ, .fd = file, .addr = (long)buffer, .len = sizeof buffer});
        queue(&ring, (struct io_uring_sqe){IORING_OP_TIMEOUT, .addr = (long)&brief, .len = 1});
        wrong += enter(&ring, 2, 2, timeout) != 2;
        early += *ring.completed - *ring.taken < 2;
        while (*ring.completed - *ring.taken < 2) enter(&ring, 0, 2, NULL);
        *ring.taken += 2;
    }
    close(ring.descriptor);
}

static void *plain(void *unused) { return read_and_wait(open_ring(), NULL), NULL; }

static void *with_timeout(void *unused) { return read_and_wait(open_ring(), &(struct __kernel_timespec){60}), NULL; }

static void *registered(void *unused) {
    struct ring ring = open_ring();
    struct { __u32 index, reserved; __u64 file; } update = {-1, 0, ring.file};
    if (syscall(SYS_io_uring_register, ring.file, REGISTER_RING_FDS, &update, 1) == 1)
        ring.file = update.index, ring.flags = REGISTERED_RING;
    return read_and_wait(ring, NULL), NULL;
}

// Nothing ever completes, so each wait must end by its timeout.
static void *idle(void *unused) {
    struct ring ring = open_ring();
    for (double end = thread_ms() + 30; thread_ms() < end;)
        for (int turn = 0; turn < 50; turn++) wrong += enter(&ring, 0, 1, &(struct __kernel_timespec){0, 1}) != -ETIME;
    return close(ring.descriptor), NULL;
}

// Only a thread's first wait with a tick in it is at risk, so there are several. An argument asks for a second ring.
static void on_threads(void *(*waits)(void *)) {
    if (arguments[0]) open_ring();
    for (int turn = 0; turn < 4; turn++) pthread_join(start(waits, NULL), NULL);
    SHOW(early), SHOW(wrong);
}

SCENARIO(plain_waits) { on_threads(plain); }

SCENARIO(waits_with_a_timeout) { on_threads(with_timeout); }

SCENARIO(waits_on_a_registered_ring) { on_threads(registered); }

SCENARIO(waits_that_time_out) { on_threads(idle); }
