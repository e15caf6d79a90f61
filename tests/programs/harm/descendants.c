// Every way to start a program. Each child burns time in `in_child`, and is known by its last argument.
#include "scenario.h"

#include <spawn.h>
#include <threads.h>

SCENARIO(in_child) { burn(80), puts(arguments[0]); }

#define IN_CHILD(maker, call)                                  \
    do {                                                       \
        char *way = #maker "-" #call;                          \
        way = strndup(way, strcspn(way, "("));                 \
        char *command[] = {program, "in_child", way, NULL};    \
        pid_t child = maker();                                 \
        if (child == 0) call, _exit(1);                        \
        if (status_of(child) != 0) exit(1);                    \
    } while (0)

SCENARIO(every_way) {
    char *empty[] = {NULL}, line[4096];
    if (count(0)) clearenv();
    char **given = count(0) ? empty : environ;
    IN_CHILD(fork, execv(program, command));
    IN_CHILD(vfork, execve(program, command, given));
    IN_CHILD(fork, execvp(program, command));
    IN_CHILD(vfork, execvpe(program, command, given));
    IN_CHILD(fork, execl(program, program, "in_child", way, NULL));
    IN_CHILD(fork, execlp(program, program, "in_child", "1", "2", "3", "4", "5", way, NULL));
    IN_CHILD(fork, execle(program, program, "in_child", way, NULL, given));
    IN_CHILD(fork, fexecve(open(program, O_RDONLY | O_CLOEXEC), command, given));
    IN_CHILD(fork, execveat(AT_FDCWD, program, command, given, 0));
    pid_t child;
    posix_spawn(&child, program, NULL, NULL, (char *[]){program, "in_child", "spawn", NULL}, given), status_of(child);
    posix_spawnp(&child, program, NULL, NULL, (char *[]){program, "in_child", "spawnp", NULL}, given), status_of(child);
    snprintf(line, sizeof line, "'%s' in_child system; exit 3", program);
    SHOW(system(line));
    snprintf(line, sizeof line, "'%s' in_child popen", program);
    FILE *output = popen(line, "r");
    fputs(fgets(line, sizeof line, output), stdout), SHOW(pclose(output));
    SHOW(execl("/no/such/program", "x", NULL)), SHOW(errno), SHOW(execlp("no-such-program", "x", NULL)), SHOW(errno);
}

static void *plain_thread(void *unused) { return burn(200), unused; }

static int c11_thread(void *unused) { return burn(200), 7; }

static void *deaf_thread(void *unused) {
    sigset_t all;
    sigfillset(&all), pthread_sigmask(SIG_SETMASK, &all, NULL);
    return burn(200), unused;
}

SCENARIO(threads) {
    thrd_t c11;
    int result;
    for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
    pthread_join(start(plain_thread, NULL), NULL);
    pthread_join(start(deaf_thread, NULL), NULL);
    sigset_t all;
    sigfillset(&all), pthread_sigmask(SIG_SETMASK, &all, NULL);
    thrd_create(&c11, c11_thread, NULL), thrd_join(c11, &result), SHOW(result);
}
