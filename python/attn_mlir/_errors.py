"""The package's exceptions. Bad arguments raise the built-in TypeError and ValueError."""


class KernelFault(RuntimeError):
    """The emulator found a deadlock, race or illegal access in a kernel."""

    __module__ = "attn_mlir"

    @property
    def kind(self) -> str:
        """The word that starts the report, such as "race" or "deadlock"."""
        return str(self).partition(":")[0]


class UnsupportedError(NotImplementedError):
    """The input is valid, but cannot be compiled, emulated or run here."""

    __module__ = "attn_mlir"


class CompileError(ValueError):
    """The compiler rejected the IR. The message holds its diagnostics."""

    __module__ = "attn_mlir"
