"""Tells the user, on stderr, that a long step is still going."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

HEARTBEAT_SECONDS = 30.0


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def step(title: str) -> Iterator[None]:
    """Plain lines rather than a spinner, so that they read as well in a CI log."""
    started = time.monotonic()
    finished = threading.Event()

    def elapsed() -> str:
        minutes, seconds = divmod(round(time.monotonic() - started), 60)
        return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"

    def beat() -> None:
        while not finished.wait(HEARTBEAT_SECONDS):
            say(f"  still working, {elapsed()}")

    say(f"{title} ...")
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
    say(f"  done in {elapsed()}")
