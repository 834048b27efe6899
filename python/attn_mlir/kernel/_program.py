"""Turns Python functions into kernels and launch plans, and runs them."""

import contextlib
import copy
import functools
import inspect
import re
import subprocess
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, overload

from .. import _arrays, _compiler, _kernel
from .._errors import CompileError
from ._arguments import Call, Input, Signature
from ._control import whole_loops
from ._expr import Expr, as_index, convert
from ._trace import CURRENT, Module, Trace, builder, handle
from ._types import i1
from ._writer import Block, string

Function = Callable[..., object]


def _check_target(target: str | None) -> None:
    if target is not None and target not in _compiler.TARGETS:
        raise ValueError(f"'target' must be one of {', '.join(_compiler.TARGETS)}, not {target!r}")


def _symbol(function: Function) -> str:
    return re.sub(r"\W", "_", function.__name__, flags=re.ASCII)


def _function_type(inputs: Sequence[Input]) -> str:
    return f"({', '.join(input.type for input in inputs)}) -> ()"


def _record(trace: Trace, function: Function, call: Call, origin: Function) -> Block:
    """Runs `function`, and gives the ops that it wrote. Ops with no line get that of `origin`."""
    code = inspect.unwrap(origin).__code__
    trace.outermost = f"{string(code.co_filename)}:{code.co_firstlineno}:1"
    trace.root = inspect.currentframe()
    types = [input.type for input in call.inputs]
    with trace.active(), trace.block(*types) as body, whole_loops(trace):
        bound = call.with_inputs(iter(body.arguments))
        if function(*bound.args, **bound.kwargs) is not None:
            raise TypeError(
                f"'{origin.__name__}' must write its results to arrays, and return None"
            )
    body.names = [input.name for input in call.inputs]
    return body


@contextlib.contextmanager
def _python_lines(text: str) -> Iterator[None]:
    """The parser reports a bad type by its place in `text`. This gives the op's line instead."""

    def relocate(match: re.Match[str]) -> str:
        rest = "\n".join(text.splitlines()[int(match[1]) - 1 :])
        place = re.search(r' loc\((?:callsite\(|"\w*"\()?"([^"]*)":(\d+:\d+)', rest)
        return f"{place[1]}:{place[2]}:{match[2]}" if place else match[0]

    try:
        yield
    except CompileError as error:
        message = re.sub(r"<stdin>:(\d+):\d+:(.*)(?:\n.*\n *\^)?", relocate, str(error))
        raise CompileError(message) from None


class Host:
    """A function that launches kernels. Calling it compiles it, once for each kind of arguments.

    NumPy arrays and CPU tensors run in the emulator, and CUDA tensors on their GPU.
    """

    def __init__(self, function: Function, origin: Function | None = None) -> None:
        functools.update_wrapper(self, function)
        self._function, self._origin = function, origin or function
        self._signature = Signature(function)
        self._target: str | None = None
        self._compiled: dict[Hashable, _kernel.Kernel] = {}

    def for_target(self, target: str) -> "Host":
        """The same function for this chip. A kernel that names another is refused."""
        _check_target(target)
        other = copy.copy(self)
        other._target = target
        return other

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        if CURRENT.get() is not None:
            self._function(*args, **kwargs)
        else:
            kernel, values = self.bind(*args, **kwargs)
            kernel(*values)

    def bind(self, /, *args: Any, **kwargs: Any) -> tuple[_kernel.Kernel, list[Any]]:
        """The compiled function, and those of the arguments that it takes at run time."""
        call = Call(self._signature, args, kwargs)
        target = self._choose_target(call)
        if (key := (target, call.key)) not in self._compiled:
            text, target = self._write(call, target)
            with _python_lines(text):
                self._compiled[key] = _kernel.compile(text, target)
        return self._compiled[key], [input.value for input in call.inputs]

    def compile(self, /, *args: Any, **kwargs: Any) -> _kernel.Kernel:
        """Compiles for arguments like these, without running. The result has the PTX and cubin."""
        return self.bind(*args, **kwargs)[0]

    def ir(self, /, *args: Any, **kwargs: Any) -> str:
        """The IR for arguments like these, as `fa-opt --canonicalize --cse` prints it."""
        call = Call(self._signature, args, kwargs)
        text, _ = self._write(call, self._choose_target(call))
        options = "--canonicalize", "--cse", "--mlir-print-op-on-diagnostic=false"
        command = [*_compiler.optimizer_command(), *options]
        result = subprocess.run(command, input=text, capture_output=True, text=True)
        with _python_lines(text):
            if result.returncode:
                raise CompileError(result.stderr.strip())
        return result.stdout

    def _choose_target(self, call: Call) -> str | None:
        array = next((x.value for x in call.inputs if _arrays.is_array(x.value)), None)
        if self._target or array is None or (device := _arrays.layout(array).device) < 0:
            return self._target
        return _arrays.gpu_target(device)

    def _write(self, call: Call, target: str | None) -> tuple[str, str | None]:
        module = Module(target)
        trace = Trace(module, is_host=True)
        body = _record(trace, self._function, call, self._origin)
        with trace.inside(body):
            trace.op("func.return")
        names = ", ".join(f"{{attn.name = {string(input.name)}}}" for input in call.inputs)
        symbol = _symbol(self._function)
        while symbol in module.kernels:
            symbol = f"launch_{symbol}"
        properties = dict(sym_name=string(symbol), function_type=_function_type(call.inputs))
        trace.op("func.func", [], [], properties | dict(arg_attrs=f"[{names}]"), [body])
        return "".join(module.kernels.values()) + str(trace), module.target


class Kernel:
    """A function that runs on the GPU. `kernel[grid](arguments)` launches it.

    The grid has one to three sides, and counts clusters.
    """

    def __init__(
        self, function: Function, target: str | None, cluster: int | None, pair: bool
    ) -> None:
        _check_target(target)
        functools.update_wrapper(self, function)
        self._function, self._signature = function, Signature(function)
        self._target, self._cluster, self._pair = target, cluster or (2 if pair else None), pair
        self._dependent = False
        self._hosts: dict[int, Host] = {}

    @property
    def dependent(self) -> "Kernel":
        """`kernel.dependent[grid](...)` may start before the previous kernel has ended."""
        other = copy.copy(self)
        other._dependent, other._hosts = True, {}
        return other

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        raise TypeError(f"launch a kernel with its grid, as in {self._function.__name__}[4](...)")

    def __getitem__(self, grid: Expr | int | tuple[Expr | int, ...]) -> "Launch":
        return Launch(self, grid if isinstance(grid, tuple) else (grid,))

    def _emit(self, grid: Sequence[Expr | int], args: Any, kwargs: Any) -> None:
        host = builder()
        if not host.is_host:
            raise TypeError("a kernel cannot launch another; call a plain Python function instead")
        module, name = host.module, _symbol(self._function)
        if self._target and module.target not in (None, self._target):
            raise CompileError(f"'{name}' is written for {self._target}, not {module.target}")
        module.target = module.target or self._target
        call, trace = Call(self._signature, args, kwargs), Trace(module, is_host=False)
        body = _record(trace, self._function, call, self._function)
        while name in module.kernels:
            name += "_"
        chip: Any = module.target
        type = _function_type(call.inputs)
        trace.kernel(name, type, body, target=chip, cluster=self._cluster, pair=self._pair)
        module.kernels[name] = str(trace)
        operands = [input.operand() for input in call.inputs]
        host.launch(name, operands, list(map(as_index, grid)), dependent=self._dependent)

    def _host(self, sides: int) -> Host:
        """A host function that only launches this kernel. It also takes the sides of the grid."""
        if sides not in self._hosts:
            if not 1 <= sides <= 3:
                raise ValueError(f"a grid has one to three sides, not {sides}")

            @functools.wraps(self._function)
            def launch(*args: Any, **kwargs: Any) -> None:
                self._emit(args[:sides], args[sides:], kwargs)

            kind = inspect.Parameter.POSITIONAL_ONLY
            grid = [inspect.Parameter(f"grid_{axis}", kind) for axis in "xyz"[:sides]]
            own = self._signature.signature.parameters.values()
            launch.__signature__ = inspect.Signature([*grid, *own])  # type: ignore[attr-defined]
            self._hosts[sides] = Host(launch, self._function)
        return self._hosts[sides]


class Launch:
    """A kernel with its grid. Outside a host function, it has the methods of `Host`."""

    def __init__(self, kernel: Kernel, grid: tuple[Expr | int, ...]) -> None:
        self._grid, self._host = grid, kernel._host(len(grid))

    def for_target(self, target: str) -> "Launch":
        other = copy.copy(self)
        other._host = self._host.for_target(target)
        return other

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        self._host(*self._grid, *args, **kwargs)

    def bind(self, /, *args: Any, **kwargs: Any) -> tuple[_kernel.Kernel, list[Any]]:
        return self._host.bind(*self._grid, *args, **kwargs)

    def compile(self, /, *args: Any, **kwargs: Any) -> _kernel.Kernel:
        return self._host.compile(*self._grid, *args, **kwargs)

    def ir(self, /, *args: Any, **kwargs: Any) -> str:
        return self._host.ir(*self._grid, *args, **kwargs)


@overload
def kernel(function: Function, /) -> Kernel: ...
@overload
def kernel(
    *, target: str | None = None, cluster: int | None = None, pair: bool = False
) -> Callable[[Function], Kernel]: ...
def kernel(
    function: Function | None = None,
    /,
    *,
    target: str | None = None,
    cluster: int | None = None,
    pair: bool = False,
) -> Kernel | Callable[[Function], Kernel]:
    """Makes a function a kernel. With `pair`, two CTAs work together on each `mma`."""
    decorate = functools.partial(Kernel, target=target, cluster=cluster, pair=pair)
    return decorate if function is None else decorate(function)


def host(function: Function) -> Host:
    """Makes a function a launch plan, which checks arguments, works out grids and launches."""
    return Host(function)


def target() -> str:
    """The chip that the function is being written for. If nothing has chosen one, it is SM100."""
    module = builder().module
    module.target = module.target or _compiler.TARGETS[0]
    return module.target


def sm_count() -> Expr:
    """In a host function: the number of SMs of the device."""
    return handle(Expr, builder().sm_count(), natural=True)


def require(condition: Expr | bool, message: str) -> None:
    """Unless the condition holds, a host function raises ValueError, and a kernel stops."""
    builder().op("cf.assert", [convert(condition, i1)], [], dict(msg=string(message)))
