"""An on-disk cache that processes share. Any trouble with it costs only a recompile."""

import contextlib
import fcntl
import functools
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

_MAX_BYTES = 2 << 30
_SUFFIX = ".kernel"


def directory() -> Path:
    if chosen := os.environ.get("ATTN_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "attn/kernels")


def fingerprint(program: Path) -> bytes:
    """Identifies a program by its contents, since two builds can share a version number."""
    status = program.stat()
    return _hash_file(program, status.st_size, status.st_mtime_ns)


@functools.cache
def _hash_file(path: Path, size: int, modified: int) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def fetch(key_fields: Iterable[bytes], produce: Callable[[], bytes]) -> bytes:
    """The entry under the key. Of the processes that miss it at once, one calls `produce`."""
    key = hashlib.sha256(b"".join(hashlib.sha256(field).digest() for field in key_fields))
    path = directory() / (key.hexdigest() + _SUFFIX)
    if (payload := _read(path)) is not None:
        return payload
    with _locked(path.with_suffix(".lock")):
        if (payload := _read(path)) is None:
            payload = produce()
            with contextlib.suppress(OSError):
                draft = path.with_suffix(".draft")
                draft.write_bytes(_checksum(path, payload) + payload)
                draft.replace(path)
                _prune(path.parent)
        return payload


def _prune(folder: Path) -> None:
    """Removes the oldest entries that exceed the limit. Other people's files are left alone."""
    entries = [(entry.stat(), entry) for entry in folder.glob("[0-9a-f]" * 64 + _SUFFIX)]
    total = 0
    for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime_ns):
        total += status.st_size
        if total > _MAX_BYTES:
            entry.unlink(missing_ok=True)
            entry.with_suffix(".lock").unlink(missing_ok=True)


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()


def _read(path: Path) -> bytes | None:
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    checksum, payload = entry[:32], entry[32:]
    return payload if checksum == _checksum(path, payload) else None


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The system drops the lock if its holder is killed. Without a lock, work goes on anyway."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context(path.open("ab")), fcntl.LOCK_EX)
        yield
