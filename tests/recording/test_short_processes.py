"""The time that processes take to start and to exit goes to them by name, and waiting for them is as in a bare run."""

import shutil

import pytest
from harness.comparison import report, unharmed
from harness.losses import SPIN

# An exit's time is what the ticks leave over, so it takes this many to stand out from their noise.
STARTS = 2000
WAYS = {
    "waitpid": "subprocess.run('./brief')",
    "wait": "os.posix_spawn('./brief', ['brief'], os.environ), os.wait()",
    "waitid": "os.waitid(os.P_PID, os.posix_spawn('./brief', ['brief'], os.environ), os.WEXITED)",
    "system": "os.system('exec ./brief')",
    "shell": "os.system('./brief; ./brief; :')",
}


@pytest.mark.parametrize("way", WAYS)
def test_start_and_exit_have_the_programs_name(work, python, way):
    shutil.copy("/bin/true", work.folder / "brief")
    script = f"import os, subprocess\nfor _ in range({STARTS}): {WAYS[way]}\nprint(sum(os.times()[:4]))"
    recording = work.record(python, "-c", script)
    stacks = recording.stacks()
    starts, exits = (stacks.with_state(f"[{phase} brief]").share_of(stacks) for phase in ("exec", "exit"))
    assert starts > 0.15 and exits > 0.01, stacks
    assert stacks.seconds < 1.25 * float(recording.stdout)
    processes = report(work, recording.path, "--by", "process", "--all")["rows"]
    assert sum("brief" in str(row) for row in processes) >= STARTS


@pytest.mark.alone
def test_little_of_many_short_processes_is_lost(work, python):
    script = "import os, subprocess\nfor _ in range(1500): subprocess.run('/bin/true')\nprint(sum(os.times()[:4]))"
    recording = work.record(python, "-c", script)
    document = report(work, recording.path)
    assert document["total_ns"] * (1 - document["quality"]["lost"]) / 1e9 > 0.8 * float(recording.stdout)


def test_a_long_child_is_not_charged_to_the_exit_of_its_parent(work, python):
    """The middle process starts and reaps it by raw system calls, and is reaped late itself."""
    source = """
        #include <sys/syscall.h>
        #include <time.h>
        #include <unistd.h>
        int main(void) {
            if (!syscall(SYS_clone, 17, 0, 0, 0, 0))
                while (clock() < 1000000) for (volatile int n = 0; n < 999999; n++);
            else syscall(SYS_wait4, -1, 0, 0, 0);
        }
    """
    middle = work.compile("middle.c", source, output="middle")
    script = SPIN + f"child = os.posix_spawn('{middle}', ['middle'], os.environ)\n"
    script += "os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT), spin(0.8), os.wait()"
    stacks = work.record(python, "-c", script).stacks()
    assert stacks.with_state("[exit middle]").seconds < 0.15 and stacks.with_state("[lost]").seconds > 0.5, stacks


def test_waits_and_exits_are_as_in_a_bare_run(work):
    source = r"""
        #define _GNU_SOURCE
        #include <errno.h>
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <pthread.h>
        #include <signal.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/prctl.h>
        #include <sys/resource.h>
        #include <sys/syscall.h>
        #include <sys/wait.h>
        #include <unistd.h>

        #define SHOW(call) do { status = -7; errno = 99; long result = call; \
            printf("%s: %ld %d %#x\n", #call, result == child ? 1000 : result, errno, status); } while (0)

        static void *wait_for_ever(void *unused) { wait(0); return 0; }

        static void exit_in_a_sandbox(void) {
            struct sock_filter rules[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_exit_group, 0, 1),
                BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW), BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)};
            long all = -1;
            syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, 0, 8);
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules});
            _exit(6);
        }

        int main(void) {
            int status;
            pid_t child = -2;
            siginfo_t info;
            struct rusage usage;
            pthread_t waiter;
            void *ending;
            setbuf(stdout, 0);
            SHOW(wait(&status));
            if (!(child = fork())) for (;;) pause();
            SHOW(waitpid(child, &status, WNOHANG));
            SHOW(waitid(P_PID, child, &info, WEXITED | WNOHANG));
            pthread_create(&waiter, 0, wait_for_ever, 0), pthread_cancel(waiter), pthread_join(waiter, &ending);
            SHOW(ending == PTHREAD_CANCELED);
            kill(child, SIGSTOP);
            SHOW(wait4(child, &status, WUNTRACED, &usage));
            kill(child, SIGKILL);
            SHOW(waitid(P_PID, child, 0, WEXITED | WNOWAIT));
            SHOW(wait3(&status, 0, 0));
            if (!(child = fork())) _Exit(3);
            SHOW(wait(&status));
            if (!(child = vfork())) _exit(4);
            SHOW(waitpid(child, (int *)8, 0));
            if (!(child = fork())) exit_in_a_sandbox();
            SHOW(wait(&status));
            child = -2;
            SHOW(pclose(popen("exit 5", "r")));
        }
    """
    recording = unharmed(work, work.compile("waits.c", source, "-pthread", output="waits"))
    assert "wait(&status): 1000 99 0x600" in recording.stdout
