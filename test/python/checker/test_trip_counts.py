"""Random loops and branches, against an oracle that simply counts their steps.

A producer and a consumer share one ring, so the kernel is right exactly if they always take the
same number of steps. The consumer is a rewriting of the producer that often, not always, does.
"""

import itertools
import operator
import random
import re
from collections import Counter

import pytest

from . import compiler

ARGUMENTS = ("a", "b")
VALUES = range(-3, 12)
# By a positive constant.
DIVISIONS = {
    "divsi": lambda x, y: int(x / y),
    "remsi": lambda x, y: x - y * int(x / y),
    "floordivsi": operator.floordiv,
    "ceildivsi": lambda x, y: -(-x // y),
    "remui": lambda x, y: x % 2**32 % y,
    "shrsi": operator.rshift,
    "muli": operator.mul,
    "andi": operator.and_,
    "xori": operator.xor,
}
ARITHMETIC = {"addi": operator.add, "subi": operator.sub, "minsi": min, "maxsi": max}
COMPARISONS = {
    "cmpi eq,": operator.eq,
    "cmpi ne,": operator.ne,
    "cmpi slt,": operator.lt,
    "cmpi sge,": operator.ge,
    "cmpi ult,": lambda x, y: x % 2**32 < y % 2**32,
}
OPERATIONS = DIVISIONS | ARITHMETIC | COMPARISONS | {"select": lambda c, x, y: x if c else y}
STEP = ("step",)


class Generator(random.Random):
    """An expression is a number, a name, or an operation and its operands."""

    def expression(self, names, depth=2):
        kind = self.random() if depth else 1
        if kind < 0.3:
            operands = [self.expression(names, depth - 1) for _ in range(2)]
            return (self.choice(list(ARITHMETIC)), *operands)
        if kind < 0.45:
            source = self.expression(names, depth - 1)
            return (self.choice(list(DIVISIONS)), source, self.randint(1, 3))
        if kind < 0.5:
            return ("select", self.condition(names), *(self.expression(names, 0) for _ in range(2)))
        return self.choice(names) if self.random() < 0.7 else self.randint(0, 5)

    def condition(self, names):
        return (
            self.choice(list(COMPARISONS)),
            self.expression(names, 1),
            self.expression(names, 0),
        )

    def block(self, names, depth):
        if depth == 0 or self.random() < 0.3 * (len(names) > 2):
            return [STEP]
        if self.random() < 0.25:
            return [("if", self.condition(names), self.block(names, depth - 1))]
        # A loop carries one value, which starts at a constant.
        counter, carried = f"i{depth}", f"c{depth}"
        inner = [*names, counter, counter, carried]
        carry = (carried, self.randint(0, 2), self.expression([counter, carried, carried], 1))
        bounds = (self.choice([0, 0, 1, self.expression(names, 1)]), self.expression(names))
        stride = self.choice([1, 1, 1, 2, 3])
        return [("for", counter, *bounds, stride, carry, self.block(inner, depth - 1))]

    def rewrite(self, block, names):
        (statement,) = block
        if statement == STEP:
            condition = self.condition(names)
            also = [STEP, ("if", condition, [("if", self.condition(names), [STEP])])]
            return also if self.random() < 0.3 else block
        if statement[0] == "if":
            condition = statement[1] if self.random() < 0.8 else self.condition(names)
            return [("if", condition, self.rewrite(statement[2], names))]

        _, counter, begin, end, stride, carry, body = statement
        body = self.rewrite(body, [*names, counter, carry[0]])
        cut, low = self.expression(names, 1), self.choice([begin, begin, 0])
        clamped = ("minsi", ("maxsi", cut, low), end)
        middle = self.choice([clamped, ("maxsi", ("minsi", cut, end), low), clamped[1]])
        ranges = self.choice(
            [
                [(begin, end)],
                [(begin, middle), (middle, end)],
                [(begin, middle), (middle, end)],
                [(0, ("subi", end, begin))],
                [(begin, ("maxsi", end, cut))],
                [(("addi", begin, 1), ("addi", end, self.choice([1, 1, 2])))],
            ]
        )
        return [("for", counter, *bounds, stride, carry, body) for bounds in ranges]


def evaluate(expression, values):
    if isinstance(expression, tuple):
        name, *operands = expression
        return OPERATIONS[name](*(evaluate(operand, values) for operand in operands))
    return values.get(expression, expression)


def count_steps(block, values):
    steps = 0
    for kind, *parts in block:
        if kind == "step":
            steps += 1
        elif kind == "if":
            steps += count_steps(parts[1], values) if evaluate(parts[0], values) else 0
        else:
            counter, begin, end, stride, (carried, value, update), body = parts
            for position in range(evaluate(begin, values), evaluate(end, values), stride):
                inner = values | {counter: position, carried: value}
                steps += count_steps(body, inner)
                value = (evaluate(update, inner) + 2**31) % 2**32 - 2**31
    return steps


def print_role(block, step):
    lines, numbers = [], itertools.count()

    def value(expression):
        if isinstance(expression, str):
            return f"%{expression}"
        if isinstance(expression, int):
            op = f"constant {expression}"
        else:
            op = f"{expression[0]} {', '.join(map(value, expression[1:]))}"
        lines.append(f"%{(number := next(numbers))} = arith.{op} : index")
        return f"%{number}"

    def emit(block):
        for kind, *parts in block:
            if kind == "step":
                lines.append(step.format(slot=f"%{next(numbers)}"))
                continue
            if kind == "if":
                lines.append(f"scf.if {value(parts[0])} {{")
                emit(parts[1])
            else:
                counter, *bounds, (carried, first, update), body = parts
                header = "scf.for %{} = {} to {} step {} iter_args(%{} = {}) -> index {{"
                lines.append(header.format(counter, *map(value, bounds), carried, value(first)))
                emit(body)
                lines.append(f"scf.yield {value(update)} : index")
            lines.append("}")

    emit(block)
    return "\n".join(lines)


def print_kernel(producer, consumer, is_persistent):
    commit = "{slot} = attn.acquire %ring\nattn.commit {slot}"
    release = "{slot} = attn.wait %ring\nattn.release {slot}"
    return f"""attn.kernel @counts(%a: index, %b: index) {{
        %ring = attn.pipeline "ring" stages = 2
        %producer = attn.role "producer" warps = 1
        %consumer = attn.role "consumer" warps = 1
        %zero = arith.constant 0 : index
        %one = arith.constant 1 : index
        {"scf.for %tile = %zero to %a step %one {" if is_persistent else ""}
        attn.on %producer {{ {print_role(producer, commit)} }}
        attn.on %consumer {{ {print_role(consumer, release)} }}
        {"}" if is_persistent else ""}
    }}"""


def disagree(programs, arguments):
    values = dict(zip(ARGUMENTS, arguments, strict=True))
    return len({count_steps(program, values) for program in programs}) > 1


@pytest.mark.parametrize(
    "seeds", [range(60), pytest.param(range(60, 1000), marks=pytest.mark.full)], ids=str
)
def test_verdicts_match_the_counts(seeds):
    verdicts = Counter()
    for seed in seeds:
        generator = Generator(seed)
        is_persistent = seed % 3 == 0
        names = ["tile", "b"] if is_persistent else list(ARGUMENTS)
        producer = generator.block(names, 2)
        # A role whose steps are all dead code would not count as being on the ring.
        programs = [[STEP, *block] for block in (producer, generator.rewrite(producer, names))]
        text = print_kernel(*programs, is_persistent)
        if is_persistent:
            programs = [[("for", "tile", 0, "a", 1, ("unused", 0, 0), body)] for body in programs]
        verdict, diagnostics = compiler.check(text)
        context = f"seed {seed}\n{text}\n{diagnostics}"
        assert verdict != "invalid", context
        if verdict == "proved":
            grid = itertools.product(VALUES, repeat=len(ARGUMENTS))
            assert not any(disagree(programs, arguments) for arguments in grid), context
        elif verdict == "refuted":
            stated = dict(re.findall(r"#(\d) is (-?\d+)", diagnostics))
            assert disagree(programs, [int(stated.get(number, 0)) for number in "01"]), context
        verdicts[verdict] += 1
    print(dict(verdicts))
    assert min(verdicts["proved"], verdicts["refuted"]) >= len(seeds) // 5


@pytest.mark.parametrize(
    ("link", "length"),
    [
        ("%n{1} = arith.xori %n{0}, %a : index", 30000),
        ("%m{1} = arith.xori %n{0}, %a : index\n%n{1} = arith.maxsi %n{0}, %m{1} : index", 150),
        (
            "%c{1} = arith.cmpi slt, %n{0}, %a : index\n"
            "%n{1} = arith.select %c{1}, %n{0}, %b : index",
            60,
        ),
    ],
    ids=["deep", "wide", "branching"],
)
def test_very_involved_control_is_undecided(link, length):
    chain = "\n".join(link.format(n, n + 1) for n in range(length))
    loop = [("for", "i", 0, f"n{length}", 1, ("unused", 0, 0), [STEP])]
    start = "%n0 = arith.muli %a, %b : index"
    text = print_kernel(loop, loop, False).replace("%zero =", f"{start}\n{chain}\n%zero =")
    verdict, diagnostics = compiler.check(text)
    assert verdict == "undecided", diagnostics
