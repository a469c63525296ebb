"""Runs a command, and records the time and memory that it and its children took."""

import contextlib
import os
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

_MIB = 2**20
_SAMPLE_SECONDS = 0.25


@dataclass(frozen=True)
class Run:
    """The time and memory that one run of a command took."""

    seconds: float
    cpu_seconds: float
    server_cpu_seconds: float
    peak_mib: float
    """The most memory that all of its processes held at one time."""
    child_peak_mib: float
    """The most that any one command which it started held, with that command's children."""
    stolen: float
    """The share of the machine's CPU time that a hypervisor gave to others meanwhile."""
    stopped: bool = False
    """Whether it was stopped before its end, so that its time is only a lower bound."""


def measure(
    command: Sequence[str | Path],
    cwd: Path,
    env: Mapping[str, str] | None = None,
    servers: Sequence[int] = (),
    stdout: Path | None = None,
    timeout: float = 3600,
    exit_code: int = 0,
) -> Run:
    """Runs and measures a command, and the CPU time that the pids in `servers` use meanwhile."""
    with tempfile.TemporaryFile() as log, stdout.open("wb") if stdout else log as out:
        server_cpu, steal, started = _cpu_seconds(servers), _stolen_seconds(), time.perf_counter()
        process = subprocess.Popen(
            command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=log
        )
        memory = _MemoryWatch(process.pid)
        memory.start()
        timer = threading.Timer(timeout, process.kill)
        timer.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
        finally:
            timer.cancel()
            memory.finished.set()
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        memory.join()
        stopped = seconds >= timeout
        if process.returncode != exit_code and not stopped:
            log.seek(0)
            raise RuntimeError(f"{command} failed:\n{log.read().decode()[-4000:]}")
    cpu = usage.ru_utime + usage.ru_stime
    peaks = (memory.total / _MIB, memory.largest_child / _MIB)
    stolen = (_stolen_seconds() - steal) / seconds / (os.cpu_count() or 1)
    return Run(seconds, cpu, _cpu_seconds(servers) - server_cpu, *peaks, stolen, stopped)


def median_seconds(runs: Sequence[Run]) -> float:
    """Returns the median wall-clock time of the runs."""
    return statistics.median(run.seconds for run in runs)


def _stolen_seconds() -> float:
    """Returns the CPU time that a hypervisor has given to other machines since boot."""
    return float(psutil.cpu_times().steal)


def _cpu_seconds(pids: Sequence[int]) -> float:
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)


class _MemoryWatch(threading.Thread):
    """Samples a process tree's memory, since the kernel's peak includes the forking parent's."""

    def __init__(self, pid: int) -> None:
        super().__init__()
        self.finished = threading.Event()
        self.total = self.largest_child = 0
        self._root = psutil.Process(pid)

    def run(self) -> None:
        pause = 0.02
        while not self.finished.wait(pause):
            pause = min(pause * 1.2, _SAMPLE_SECONDS)
            with contextlib.suppress(psutil.Error):
                sizes = [
                    sum(each.memory_info().rss for each in (child, *child.children(recursive=True)))
                    for child in self._root.children()
                ]
                self.total = max(self.total, self._root.memory_info().rss + sum(sizes))
                self.largest_child = max([self.largest_child, *sizes])
