"""Python processes that start with JAX and TensorFlow already imported.

Those imports cost a short training run more than its steps do. So a server makes them once, and
forks for each process. Each is still a real process, with its own devices, signals and status.
"""

import contextlib
import functools
import gc
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path


class Process:
    """Like `Popen` of `python -c PROGRAM ARGUMENTS`, with `stdout` and `stderr` as open files."""

    def __init__(self, program, arguments, stdout, stderr, devices=1):
        env = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
        self._news, theirs = socket.socketpair()
        request = json.dumps([program, list(map(str, arguments)), os.getcwd(), devices]).encode()
        with theirs:
            files = [file.fileno() for file in (stdout, stderr, theirs)]
            socket.send_fds(_server(frozenset(env.items())), [request], files)
        self.pid, self.returncode = self._next_number(), None

    def wait(self, timeout=None):
        if self.returncode is None:
            self._news.settimeout(timeout)
            self.returncode = self._next_number()
            self._news.close()
        return self.returncode

    def poll(self):
        with contextlib.suppress(BlockingIOError):
            return self.wait(0)

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _next_number(self):
        return int(self._news.recv(_DIGITS))


_DIGITS = 16


@functools.lru_cache(2)
def _server(env):
    """One for each environment, which libraries read on import. It ends when its socket closes."""
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-m", "tests.forking"]
        subprocess.Popen(command, stdin=theirs, env=dict(env), cwd=Path(__file__).parents[1])
    return ours


def _fork_for_each_request():
    """Returns only in a new process, with what that process is to run."""
    requests = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        request, files, *_ = socket.recv_fds(requests, 2**16, 3)
        if not request:
            os._exit(0)
        if not os.fork():
            break
        for file in files:
            os.close(file)

    # Only a parent learns how a process ends, so one stays between the server and the program.
    requests.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    stdout, stderr, news = files
    if not (pid := os.fork()):
        os.dup2(stdout, 1)
        os.dup2(stderr, 2)
        for file in files:
            os.close(file)
        return json.loads(request)
    try:
        os.close(stdout)
        os.close(stderr)
        os.write(news, b"%*d" % (_DIGITS, pid))
        os.write(news, b"%*d" % (_DIGITS, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
    finally:
        os._exit(0)


def _serve():
    # Importing starts no backend, and so none of the threads that a fork would lose.
    import jax

    import pg_jax.train  # noqa: F401
    from pg_jax.data.quiet_tensorflow import import_tensorflow

    import_tensorflow()
    gc.freeze()
    program, sys.argv[1:], folder, devices = _fork_for_each_request()
    os.chdir(folder)
    jax.config.update("jax_num_cpu_devices", devices)
    exec(program, {"__name__": "__main__"})


if __name__ == "__main__":
    _serve()
