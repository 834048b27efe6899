"""The on-disk cache, and progress on a terminal, with a stand-in compiler that logs its runs."""

import os
import pty
import signal
import subprocess
import sys

import pytest

import attn_mlir
from attn_mlir import _cache

COMPILER = """#!/bin/sh
echo run >> "$0.log"
ir=$(cat)
[ "$ir" != wrong ] || { echo "<stdin>:1:1: error: no" >&2; exit 1; }
[ -z "$KILL_CALLER" ] || kill -KILL $PPID
sleep "${DELAY:-0}"
for word; do
  case $last in --manifest | --ptx | -o) printf %s "$ir" > "$word" ;; esac
  last=$word
done
"""
CLIENT = [sys.executable, "-c", "import attn_mlir; print(attn_mlir.compile('a', 'sm_90a').ptx)"]


class Sandbox:
    def __init__(self, folder):
        self.cache, self.compiler = folder / "cäche", folder / "compiler"
        self.compiler.write_text(COMPILER)
        self.compiler.chmod(0o755)

    @property
    def runs(self):
        return len(self.compiler.with_suffix(".log").read_text().split())


@pytest.fixture
def sandbox(tmp_path, monkeypatch):
    sandbox = Sandbox(tmp_path)
    monkeypatch.setenv("ATTN_COMPILER", str(sandbox.compiler))
    monkeypatch.setenv("ATTN_CACHE_DIR", str(sandbox.cache))
    return sandbox


def ptx(ir="a", target="sm_90a"):
    return attn_mlir.compile(ir, target).ptx


def test_the_key_holds_all_that_matters(sandbox, monkeypatch, tmp_path):
    assert (ptx(), ptx(), sandbox.runs) == ("a", "a", 1)
    assert (ptx("b"), sandbox.runs) == ("b", 2)
    assert (ptx(target="sm_100a"), sandbox.runs) == ("a", 3)
    monkeypatch.setenv("ATTN_SCHEDULE", "stages=2")
    assert (ptx(), sandbox.runs) == ("a", 4)
    sandbox.compiler.write_text(COMPILER + "# a later version\n")
    assert (ptx(), sandbox.runs) == ("a", 5)
    monkeypatch.setenv("ATTN_PTXAS", str(tmp_path / "ptxas"))
    for version, runs in (("13", 6), ("13", 6), ("13.1", 7)):
        (tmp_path / "ptxas").write_text(version)
        assert (attn_mlir.compile("a", "sm_90a").cubin, sandbox.runs) == (b"a", runs)


def test_eight_processes_compile_once(sandbox, monkeypatch):
    monkeypatch.setenv("DELAY", "1")
    clients = [subprocess.Popen(CLIENT, stdout=subprocess.PIPE, text=True) for _ in range(8)]
    assert [client.communicate()[0] for client in clients] == ["a\n"] * 8
    assert sandbox.runs == 1


def test_a_killed_writer_blocks_nobody(sandbox, tmp_path):
    killed = subprocess.run(CLIENT, env=os.environ | dict(KILL_CALLER="1", TMPDIR=str(tmp_path)))
    assert killed.returncode == -signal.SIGKILL
    assert (ptx(), ptx(), sandbox.runs) == ("a", "a", 2)


@pytest.mark.parametrize(
    "damage", [lambda x: b"", lambda x: x[:-1], lambda x: x[:-9] + b"A" + x[-8:]]
)
def test_a_damaged_entry_is_replaced(damage, sandbox):
    ptx()
    (entry,) = sandbox.cache.glob("*.kernel")
    entry.write_bytes(damage(entry.read_bytes()))
    assert (ptx(), ptx(), sandbox.runs) == ("a", "a", 2)


def test_a_folder_that_cannot_be_written(sandbox):
    sandbox.cache.touch()  # Unlike permissions, a file in the way stops root too.
    assert (ptx(), ptx(), sandbox.runs) == ("a", "a", 2)


def test_old_entries_make_room(sandbox, monkeypatch):
    ptx("a")
    (entry,) = sandbox.cache.glob("*.kernel")
    os.utime(entry, (0, 0))
    (sandbox.cache / "notes.kernel").write_text("not an entry")
    monkeypatch.setattr(_cache, "_MAX_BYTES", entry.stat().st_size)
    assert (ptx("b"), ptx("b"), sandbox.runs) == ("b", "b", 2)
    assert not entry.exists()
    assert (sandbox.cache / "notes.kernel").exists()


def test_failures_are_not_cached(sandbox):
    for _ in range(2):
        with pytest.raises(attn_mlir.CompileError, match="1:1: error: no"):
            ptx("wrong")
    assert sandbox.runs == 2


def test_a_missing_ptxas_is_named(sandbox, monkeypatch):
    monkeypatch.setenv("ATTN_PTXAS", "/nowhere/ptxas")
    with pytest.raises(FileNotFoundError, match="ATTN_PTXAS"):
        _ = attn_mlir.compile("a", "sm_90a").cubin


def test_progress_shows_on_a_terminal_only(sandbox, monkeypatch):
    monkeypatch.setenv("DELAY", "1")
    sandbox.cache.touch()
    screen, terminal = pty.openpty()
    with subprocess.Popen(CLIENT, stdout=subprocess.DEVNULL, stderr=terminal):
        assert subprocess.run(CLIENT, capture_output=True, check=True).stderr == b""
    os.close(terminal)
    shown = os.read(screen, 1 << 16)
    os.close(screen)
    assert b"compiling for sm_90a" in shown
