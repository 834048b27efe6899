"""Mistakes in Python kernels are refused, at their lines."""

import inspect
import re

import numpy as np
import pytest

import attn_mlir
import attn_mlir.kernel as ak


def run(body):
    """Runs `body(x)` in a warpgroup, with a tile of shared memory if it takes one."""

    @ak.kernel
    def wrapper(x):
        tile = ak.smem("tile", (64, 64), ak.f32)
        with ak.on(ak.role("all", warps=4)):
            body(*(x, tile)[: body.__code__.co_argcount])

    wrapper[1](x := np.zeros(128, np.float32))
    return x


def marked(function, mark="# here"):
    """A pattern for the place of the marked line."""
    lines, first = inspect.getsourcelines(inspect.unwrap(function))
    (number,) = (first + n for n, line in enumerate(lines) if mark in line)
    return rf"test_errors\.py:{number}\b"


def test_the_verifier_points_at_a_helper_and_its_call():
    def helper(tile):
        tile.store(ak.zeros((64, 32)))  # here

    def body(x, tile):
        helper(tile)  # here

    with pytest.raises(attn_mlir.CompileError, match=f"(?s)^.*{marked(helper)}.*{marked(body)}"):
        run(body)


def test_an_invalid_type_is_reported_at_its_line():
    @ak.kernel
    def bad(x):
        ak.smem("tile", (64, 8), ak.f32, swizzle=128)  # here

    for method in (bad[1].compile, bad[1].ir):
        with pytest.raises(attn_mlir.CompileError, match=marked(bad) + ".*swizzle") as error:
            method(np.zeros(1))
        assert "stdin" not in str(error.value)


def test_an_error_of_the_whole_kernel_points_at_its_definition():
    @ak.kernel  # here
    def idle():
        pass

    with pytest.raises(attn_mlir.CompileError, match=marked(idle) + ".*at least one attn.role"):
        idle[1]()


def test_the_checker_points_at_the_wait():
    @ak.kernel
    def hang(count):
        ring = ak.pipeline("ring", stages=2)
        with ak.on(ak.role("producer", warps=1)):
            for _ in ak.range(count):
                ring.acquire().commit()  # here
        with ak.on(ak.role("consumer", warps=1)):
            for _ in ak.range(count):
                ring.wait()

    with pytest.raises(attn_mlir.CompileError, match=marked(hang) + ".*protocol refuted"):
        hang[1](1)


def test_the_emulator_points_at_the_access():
    def helper(x):
        x[ak.thread_id() + 4096] = 1  # here

    with pytest.raises(attn_mlir.KernelFault, match=f"(?s)out-of-bounds.*{marked(helper)}"):
        run(helper)


def test_a_failed_assertion_gives_its_message_and_line():
    def body(x):
        ak.require(x[0] > 0, "100% positive")  # here

    with pytest.raises(attn_mlir.KernelFault, match="100% positive") as error:
        run(body)
    assert re.search(marked(body), str(error.value))


def rebound_value(x):
    total = x[0]
    for i in ak.range(4):
        total = total + x[i]


def rebound_number(x):
    phase = 0
    for i in ak.range(4):
        x[i] = phase
        phase ^= 1


def swapped_values(x):
    a, b = x[0], x[1]
    for i in ak.range(4):
        x[i] = a
        a, b = b, a


def value_from_a_branch(x):
    value = x[0]
    with ak.when(value > 0):
        value = value + 1
    x[0] = value


def number_from_a_branch(x):
    sign = 1
    with ak.when(x[0] > 0):
        sign = -1
    x[0] = sign


def choice_in_an_unrolled_loop(x):
    chosen, other = x[0], x[1]
    for i in range(2):
        x[i] = chosen
        with ak.when(other > 0):
            chosen = other


def count_of_iterations(x):
    count = 0
    for _ in ak.range(x.shape[0]):
        count += 1
    x[0] = count


def value_through_a_list(x):
    values = []
    with ak.when(x[0] > 0):
        values.append(x[1])
    x[0] = values[0]


def assignment_before_otherwise(x):
    first, variable = x[0], ak.var(0.0)
    with ak.when(first > 0):
        pass
    variable.value = first
    with ak.otherwise():
        pass


def early_exit(x):
    for i in ak.range(4):
        x[i] = 1
        break


def early_exit_from_an_inner_loop(x):
    for _ in ak.range(4):
        for _ in ak.range(4):
            break


def value_in_place_of_none(x):
    found, other = None, x[1]
    with ak.when(x[0] > 0):
        found = other
    x[0] = found


def tuple_from_a_branch(x):
    signs = 1.0, -1.0
    with ak.when(x[0] > 0):
        signs = signs[::-1]
    x[0] = signs[0]


def stray_otherwise(x):
    with ak.when(x[0] > 0):
        pass
    x[0] = 1
    with ak.otherwise():
        pass


def changed_type(x):
    ak.var(0).value = x[0]


@pytest.mark.parametrize(
    ("body", "kind", "message"),
    [
        (rebound_value, ValueError, "keep it in an ak.var"),
        (rebound_number, ValueError, "changes a Python value"),
        (swapped_values, ValueError, "changes a Python value"),
        (value_from_a_branch, ValueError, "keep it in an ak.var"),
        (number_from_a_branch, ValueError, "'sign' is assigned in a run-time loop or branch"),
        (value_in_place_of_none, ValueError, "'found' is assigned"),
        (tuple_from_a_branch, ValueError, "'signs' is assigned"),
        (choice_in_an_unrolled_loop, ValueError, "'chosen' is assigned"),
        (count_of_iterations, ValueError, "'count' is assigned"),
        (value_through_a_list, ValueError, "has ended"),
        (assignment_before_otherwise, ValueError, "must come right after"),
        (early_exit, ValueError, r"test_errors.py:\d+: .* left by break or return"),
        (early_exit_from_an_inner_loop, ValueError, "left by break or return"),
        (stray_otherwise, ValueError, "must come right after"),
        (changed_type, TypeError, "holds index, and cannot take f32"),
        (lambda x: x[0] > 0 and x[1], TypeError, "use ak.when"),
        (lambda x: range(x.shape[0]), TypeError, "with ak.range"),
        (lambda x: ak.range(4, 0, -1), ValueError, "positive step"),
        (lambda x: ak.var(0) + x[0], TypeError, "read its .value"),
        (lambda x: x[-1], IndexError, "do not count from its end"),
        (lambda x: x[0, 0], IndexError, "needs 1 indices"),
        (lambda x: x[x[0]], TypeError, "expected an integer"),
        (lambda x: x[0] // 2, TypeError, "takes integers"),
        (lambda x: x[0].to(ak.i8) + 300, OverflowError, "300 does not fit in i8"),
        (lambda x: x[0].to(ak.f16) * 1e6, OverflowError, "does not fit in f16"),
        (lambda x: ak.zeros((64, 8)) + ak.zeros((64, 16)), TypeError, "cannot use"),
        (lambda x: ak.zeros((128,)) + ak.zeros((128,), layout="rows"), TypeError, "cannot use"),
        (lambda x: ak.zeros((64, 16))[8:, :], IndexError, "constant columns only"),
        (lambda x, tile: tile[32:96], IndexError, "does not lie within 64"),
        (lambda x, tile: tile[ak.instance() :], IndexError, "needs a constant size"),
        (lambda x: ak.pipeline("ring", stages=x.shape[0]), TypeError, "compile-time parameter"),
        (lambda x, tile: tile.store(0), TypeError, "expected a value of the kernel, not int"),
        (lambda x, tile: tile[0], IndexError, "has no stages"),
        (lambda x, tile: x[0] + tile, TypeError, re.escape(".load() it first")),
        (lambda x, tile: ak.tma_load(x[:], tile), TypeError, "belongs to no slot"),
    ],
)
def test_what_cannot_be_recorded_is_refused(body, kind, message):
    with pytest.raises(kind, match=message):
        run(body)


def test_a_name_may_be_used_again():
    def body(x):
        for _ in range(2):
            value = x[0]
            with ak.when(value > 0):
                value = x[1]
                x[ak.thread_id()] = value
            value = 3
            for i in ak.range(value):
                value = x[i]
                x[ak.thread_id()] = value
        x[ak.thread_id()] = 7

    assert (run(body) == 7).all()


def test_a_role_cannot_set_a_shared_variable():
    @ak.kernel
    def leak():
        count = ak.var(0)
        with ak.on(ak.role("warp", warps=1)):
            count.value += 1

    with pytest.raises(ValueError, match="declared outside it"):
        leak[1]()


def test_bad_arguments():
    @ak.kernel(target="sm_90a")
    def typed(x: ak.Array[ak.f32, None, 8], y=0, *, option=None):
        with ak.on(ak.role("warp", warps=1)):
            x[0, 0] = y

    good = np.zeros((3, 8), np.float32)
    typed[1](good)
    for call, kind, message in [
        (lambda: typed(good), TypeError, "with its grid"),
        (lambda: typed[1, 1, 1, 1], ValueError, "one to three sides"),
        (lambda: typed[1](good.astype("f2")), TypeError, "'x' must have dtype f32, not f16"),
        (lambda: typed[1](good.T), ValueError, "'x' must have the shape"),
        (lambda: typed[1](3), TypeError, "'x' must be an array"),
        (lambda: typed[1](good.tolist()), TypeError, "'x' must be an array"),
        (lambda: typed[1](good, good.view(np.uint32)), TypeError, "signed integers"),
        (lambda: typed[1](good, 2**31), ValueError, "'y'"),
        (lambda: typed[1](good, option=[]), TypeError, "must be hashable"),
        (lambda: typed[1].for_target("sm_100a")(good), ValueError, "written for sm_90a"),
        (lambda: ak.sync(), RuntimeError, "only inside"),
    ]:
        with pytest.raises(kind, match=message):
            call()
