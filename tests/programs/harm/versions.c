// The functions that glibc has in two versions. With -DOLD it asks for the first, as a binary from an old system does.
#include "scenario.h"

#include <spawn.h>
#include <sys/syscall.h>

#if defined(OLD) && defined(__aarch64__)
__asm__(".symver pthread_kill, pthread_kill@GLIBC_2.17");
#elif defined(OLD)
__asm__(".symver posix_spawn, posix_spawn@GLIBC_2.2.5");
__asm__(".symver posix_spawnp, posix_spawnp@GLIBC_2.2.5");
__asm__(".symver pthread_kill, pthread_kill@GLIBC_2.2.5");
#endif

static void *note_id(void *id) { return *(atomic_int *)id = syscall(SYS_gettid), NULL; }

// `data` is executable, but has no `#!` line.
SCENARIO(calls) {
    char *command[] = {"./data", NULL};
    pid_t child = 0;
    SHOW(posix_spawn(&child, command[0], NULL, NULL, command, environ) || status_of(child));
    SHOW(posix_spawnp(&child, command[0], NULL, NULL, command, environ) || status_of(child));
    atomic_int id = 0;
    pthread_t ended = start(note_id, &id);
    while (id == 0 || syscall(SYS_tgkill, getpid(), id, 0) == 0) sched_yield();
    SHOW(pthread_kill(ended, 0));
    burn(50);
}
