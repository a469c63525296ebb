"""A server process that a later command can find again, and stop."""

import contextlib
import subprocess
import time
from collections.abc import Container
from pathlib import Path

import psutil


class Daemon:
    """One program that runs in `directory`, and keeps its pid file and its log there."""

    def __init__(self, directory: Path, program: str) -> None:
        self.directory = directory
        self.program = program
        self.log = directory / f"{program}.log"
        self._pid_file = directory / f"{program}.pid"
        self._child: subprocess.Popen[bytes] | None = None

    def start(self, bin_dir: Path, flags: dict[str, object], *, detached: bool) -> None:
        command = [str(bin_dir / self.program)]
        command += [f"--{name}={value}" for name, value in flags.items()]
        with self.log.open("wb") as log:
            self._child = subprocess.Popen(
                command,
                cwd=self.directory,
                # etcd reads ETCD_* variables as flags. Less frequent collection starts faster.
                env={"GOGC": "200"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=detached,
            )
        self._pid_file.write_text(str(self._child.pid))

    def process(self) -> psutil.Process | None:
        """The live process. Pids are reused, so it must also be this program, in this folder."""
        try:
            process = psutil.Process(int(self._pid_file.read_text()))
            if process.name() == self.program and self.directory.samefile(process.cwd()):
                return process
        except (OSError, ValueError, psutil.Error):
            pass
        return None

    @property
    def running(self) -> bool:
        if self._child:
            return self._child.poll() is None
        return self.process() is not None

    def stop(self) -> None:
        """Kills outright: the data is throwaway, and a graceful API server waits on watches."""
        if self._child:
            self._child.kill()
            self._child.wait()
            self._child = None
        elif process := self.process():
            _kill(process)
        self._pid_file.unlink(missing_ok=True)

    def log_tail(self) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-10:])


def stop_strays(programs: Container[str], directory: Path) -> None:
    """Stops the servers that run in `directory`, even if it was deleted with their pid files."""
    for process in psutil.process_iter(["name", "cwd"]):
        name, cwd = process.info["name"], process.info["cwd"]
        if name in programs and cwd and Path(cwd).is_relative_to(directory.resolve()):
            _kill(process)


def _kill(process: psutil.Process) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        process.kill()
        # Not `wait`: in a container with no init, nobody ever collects the zombie.
        while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
            time.sleep(0.02)
