"""Programs that are already running when coresample comes."""

import subprocess
import sys

# Under Yama, only ancestors may trace a process that has not said this.
ALLOW_TRACING = "import ctypes; ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0)"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "bufsize": 1}

# Runs each line of its input, and answers each with its value.
OBEDIENT = f"""
{ALLOW_TRACING}
import os, sys, threading, time

def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for turn in range(20000): pass  # @burn

def first(seconds=0.4): burn(seconds)
def second(seconds=0.4): burn(seconds)
def third(seconds=0.4): burn(seconds)

def background(function, *arguments):
    thread = threading.Thread(target=function, args=arguments)
    thread.daemon = True
    thread.start()
    return thread.ident

def obey():
    print(os.getpid(), flush=True)
    for line in iter(sys.stdin.readline, ""):  # @listen
        print(eval(line), flush=True)  # @obey
"""


class Running:
    """Ends what it has started."""

    def __init__(self, work):
        self.work = work
        self.processes = []

    def start(self, *command, **options):
        self.processes.append(self.work.start(*command, **PIPES | options))
        return self.processes[-1]

    def obedient(self, more="", python=sys.executable, prefix=()):
        script = self.work.write("obedient.py", f"{OBEDIENT}\n{more}\nobey()  # @top\n")
        return Obedient(self.start(*prefix, python, script))

    def attach(self, *arguments, prefix=()):
        """Returns once the recorder has attached. The default rate is too low for work that lasts under a second."""
        rate = [] if "--rate" in arguments else ["--rate", "100"]
        path = self.work.folder / f"attached-{next(self.work.numbers)}.csprof"
        recorder = self.start(*prefix, self.work.tool, "attach", "-o", path, *rate, *arguments)
        said = [recorder.stderr.readline()]
        while "warning" in said[-1]:
            said.append(recorder.stderr.readline())
        assert said[-1].startswith("Attached"), said
        return Attachment(self.work, recorder, path, "".join(said))

    def end(self):
        for process in reversed(self.processes):
            process.kill()
            process.wait()
            for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
                stream.close()


class Obedient:
    def __init__(self, process):
        self.process = process
        line = process.stdout.readline()
        assert line, process.stderr.read()
        self.pid = int(line)

    def tell(self, code):
        print(code, file=self.process.stdin)

    def hear(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return line.strip()

    def do(self, code):
        self.tell(code)
        return self.hear()

    def finish(self):
        _, errors = self.process.communicate()
        assert self.process.returncode == 0, errors
        return errors


class Attachment:
    def __init__(self, work, recorder, path, said):
        self.work, self.recorder, self.path, self.said = work, recorder, path, said

    def wait(self, *filters):
        self.said += self.recorder.communicate()[1]
        assert self.recorder.returncode == 0, self.said
        return self.work.stacks(self.path, *filters)

    def detach(self, *filters):
        self.recorder.terminate()
        return self.wait(*filters)
