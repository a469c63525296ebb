"""Runs a test project's Python processes as forks of one that has loaded Pulumi and tenantry.

Loading takes longer than most programs of the tests run. So a new process hands its arguments,
environment and streams to a server, waits, and ends as the fork does. The tests that act as a
new user start Python as users do.
"""

import io
import marshal
import os
import select
import signal
import socket
import sys

SERVERS = "TENANTRY_TEST_FORKS"
"""The variable that lists the servers' sockets."""
_PRELOADED = (
    "pulumi.dynamic",
    "tenantry.components.program",
    "tenantry.operators.catalog",
    "tenantry.cli.check",
    "tenantry.cli.drift",
    "tenantry.cli.verify",
)
_DYNAMIC_PROVIDER = ["-u", "-m", "pulumi.dynamic"]
# Tests signal the other commands' process groups, which a fork is not in.
_COMMANDS = {"check", "diff", "drift", "explain", "render", "verify"}


def _startup_settings(environment):
    """The variables that Python reads only as it starts, and so must be the server's too."""
    return {k: v for k, v in environment.items() if k.startswith(("PYTHON", "LC_", "LANG"))}


def _can_be_forked(words):
    return len(words) > 1 and (
        words[:3] == _DYNAMIC_PROVIDER
        or words[0].endswith("pulumi-language-python-exec")
        or (words[0].endswith("/tenantry") and words[1] in _COMMANDS)
    )


def hand_over():
    """Has a fork do this process's work, and exits. Returns if none can."""
    words, servers = sys.orig_argv[1:], os.environ.get(SERVERS)
    if not servers or not _can_be_forked(words):
        return
    # Each server hashes strings in its own way, as separate runs of a program do.
    sockets = servers.split()
    request = (words, dict(os.environ), os.getcwd(), sys.executable, os.path.realpath(sys.prefix))  # noqa: PTH109
    with socket.socket(socket.AF_UNIX) as server:
        server.connect("\0" + sockets[os.urandom(1)[0] % len(sockets)])
        socket.send_fds(server, [b"."], [0, 1, 2])
        data = marshal.dumps(request)
        server.sendall(len(data).to_bytes(4) + data)
        answers = server.makefile()
        if not (fork := int(answers.readline())):
            return
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, _: os.kill(fork, number))
        code = int(answers.readline())
    if code < 0:
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


def _serve(name):
    """Forks for each request until stdin closes. Returns only in a fork, with its arguments."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("\0" + name)
        listener.listen(64)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        print(flush=True)
        while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
            client, _ = listener.accept()
            if not os.fork():
                return _supervise(client)
            client.close()
    sys.exit()


def _supervise(client):
    """Forks again, reports that fork's exit code, and kills it if the client is killed first."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _, streams, _, _ = socket.recv_fds(client, 1, 3)
    size = int.from_bytes(client.recv(4, socket.MSG_WAITALL))
    words, environment, folder, python, prefix = marshal.loads(
        client.recv(size, socket.MSG_WAITALL)
    )
    is_alike = _startup_settings(environment) == _startup_settings(os.environ)
    if not is_alike or prefix != os.path.realpath(sys.prefix):
        client.sendall(b"0\n")
        os._exit(0)
    if not (fork := os.fork()):
        client.close()
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        sys.stdout, sys.stderr = (_text_stream(sys.stdout), _text_stream(sys.stderr))
        os.environ.clear()
        os.environ.update(environment)
        os.chdir(folder)
        sys.executable = python
        return words
    try:
        client.sendall(b"%d\n" % fork)
        if client in select.select([client, os.pidfd_open(fork)], [], [])[0]:
            os.kill(fork, signal.SIGKILL)
        client.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1]))
    finally:
        os._exit(0)


def _text_stream(old):
    """Opens a standard stream anew, as the old one remembers what kind of file it was."""
    unbuffered = io.FileIO(old.fileno(), "w", closefd=False)
    return io.TextIOWrapper(unbuffered, errors=old.errors, write_through=True)


if __name__ == "__main__":
    import importlib
    import runpy

    for module in _PRELOADED:
        importlib.import_module(module)
    words = _serve(sys.argv[1])
    if words[:3] == _DYNAMIC_PROVIDER:
        sys.argv, sys.path[0] = words[2:], os.getcwd()  # noqa: PTH109
        runpy.run_module(words[2], run_name="__main__", alter_sys=True)
    else:
        sys.argv = words
        sys.path[0] = os.path.dirname(sys.argv[0])  # noqa: PTH120
        runpy.run_path(sys.argv[0], run_name="__main__")
