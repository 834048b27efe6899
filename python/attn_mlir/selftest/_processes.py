"""Runs each check in a process of its own, so that a hang or a crash takes nothing else with it."""

import contextlib
import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

# How long a check may spend on one activity: waiting for a kernel on the GPU, and any other.
GPU_SECONDS, HOST_SECONDS = 10.0, 120.0
PASSED, FAILED, HUNG, SKIPPED = "passed", "FAILED", "HUNG", "not run"

_parent: Connection | None = None


class Mismatch(Exception):
    """A wrong result. Its message says all, so the report needs no traceback."""


class Check(NamedTuple):
    name: str
    # It must be picklable. It fails by raising, and may return something for the report.
    run: Callable[[], Any]


class Outcome(NamedTuple):
    name: str
    verdict: str
    # What the check returned, or what went wrong.
    detail: Any
    seconds: float


def announce(activity: str, limit: float = HOST_SECONDS) -> None:
    """Says what this check is about to do, and for how many seconds at most."""
    if _parent is not None:
        _parent.send((None, activity, limit))


def _end_with_parent() -> None:
    """A kernel that hangs must not outlive a self-test that is killed."""
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os.killpg(os.getpid(), signal.SIGKILL)


def _serve(check: Check, parent: Connection) -> None:
    global _parent
    _parent = parent
    os.setsid()  # The compiler and ptxas can then be stopped together with it.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        parent.send((PASSED, check.run(), 0))
    except Mismatch as error:
        parent.send((FAILED, str(error), 0))
    except Exception:
        parent.send((FAILED, traceback.format_exc(), 0))


@dataclass
class _Worker:
    name: str
    process: Any
    connection: Connection
    start: float
    activity: str = "starting"
    since: float = 0.0
    limit: float = HOST_SECONDS

    def poll(self, end: float, patience: float) -> Outcome | None:
        """The outcome, once there is one."""
        while self.connection.poll():
            try:
                verdict, detail, limit = self.connection.recv()
            except EOFError:
                self.process.join(1)
                code = self.process.exitcode
                cause = signal.strsignal(-code) if code and code < 0 else f"status {code}"
                return self._end(FAILED, f"the process ended while {self.activity}: {cause}")
            if verdict is not None:
                is_trace = verdict == FAILED and detail.startswith("Traceback")
                return self._end(
                    verdict, f"while {self.activity}:\n{detail}" if is_trace else detail
                )
            self.activity, self.since, self.limit = detail, time.monotonic(), limit
        if (waited := time.monotonic() - self.since) > self.limit * patience:
            return self._end(HUNG, f"it was still {self.activity} after {waited:.0f} s")
        if time.monotonic() > end:
            return self._end(SKIPPED, f"time ran out while it was {self.activity}")
        return None

    def _end(self, verdict: str, detail: Any) -> Outcome:
        self.stop()
        return Outcome(self.name, verdict, detail, time.monotonic() - self.start)

    def stop(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        # The driver may hold on to a process whose kernel hangs.
        self.process.join(5)
        self.connection.close()


def run_all(checks: Sequence[Check], jobs: int, end: float, patience: float) -> Iterator[Outcome]:
    """Gives outcomes as they come, up to the time `end`. `patience` multiplies each time limit."""
    # Unlike this process, the server that forks them never has a thread.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["attn_mlir.selftest._checks"])
    waiting, running = list(checks), list[_Worker]()
    try:
        while running or (waiting and time.monotonic() < end):
            while waiting and len(running) < jobs and time.monotonic() < end:
                check, (ours, theirs) = waiting.pop(0), context.Pipe(duplex=False)
                process = context.Process(target=_serve, args=(check, theirs), daemon=True)
                process.start()
                theirs.close()
                now = time.monotonic()
                running.append(_Worker(check.name, process, ours, start=now, since=now))
            wait([worker.connection for worker in running], 0.2)
            for worker in list(running):
                if outcome := worker.poll(end, patience):
                    running.remove(worker)
                    yield outcome
    finally:
        for worker in running:
            worker.stop()
    for check in waiting:
        yield Outcome(check.name, SKIPPED, "time ran out", 0.0)
