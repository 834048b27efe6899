"""`attn_mlir.precompile`: fills the cache of kernels on a machine that has no GPU."""

import contextlib
from collections.abc import Iterator

from ._compiler import TARGETS

# One for the process, since frameworks run parts of a model on threads of their own.
_targets: list[str] = []


@contextlib.contextmanager
def precompile(target: str) -> Iterator[None]:
    """Inside it, attention on host arrays compiles its kernels for `target` and runs nothing.

    The results are zeros. The cubins go to the on-disk cache, where the same call on a GPU finds
    them.
    """
    if not isinstance(target, str) or target not in TARGETS:
        raise ValueError(f"'target' must be one of {', '.join(TARGETS)}, not {target!r}")
    _targets.append(target)
    try:
        yield
    finally:
        _targets.remove(target)


def target() -> str | None:
    return _targets[-1] if _targets else None
