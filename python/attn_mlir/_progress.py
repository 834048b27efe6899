"""Tells a person at a terminal what a long wait is for."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

_QUIET_SECONDS = 0.5
_CLEAR_LINE = "\r\x1b[K"


@contextlib.contextmanager
def show(activity: str) -> Iterator[None]:
    """Keeps `activity` and its running time on one line of stderr, if that is a terminal."""
    stream = sys.stderr
    if stream is None or not stream.isatty():
        yield
        return

    start = time.monotonic()
    done = threading.Event()

    def tick() -> None:
        if done.wait(_QUIET_SECONDS):
            return
        while not done.is_set():
            elapsed = time.monotonic() - start
            print(
                f"{_CLEAR_LINE}attn: {activity} ({elapsed:.1f} s)", end="", file=stream, flush=True
            )
            done.wait(0.1)
        print(_CLEAR_LINE, end="", file=stream, flush=True)

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
