"""Conversions, scalar arithmetic and warp collectives, on edge values and random ones."""

import itertools
import re

import ml_dtypes
import numpy as np

from .case import Case, named, random_bytes

COUNT = 1024

#: Each operand letter: the register's width in bits and the type of its lanes.
OPERANDS = {
    "p": (16, np.uint16),  # A predicate
    "s": (16, np.uint16),
    "r": (32, np.uint32),
    "l": (64, np.uint64),
    "n": (32, np.uint32),  # Below 72, for shifts and fields
    "w": (32, np.uint32),  # Below 32, for lanes
    "z": (32, np.uint32),  # Neither 0 nor -1, for divisors
    "f": (32, np.float32),
    "g": (32, np.float32),  # Of ordinary size, for approximations
    "d": (64, np.float64),
    "h": (16, np.float16),
    "H": (32, np.float16),
    "b": (16, ml_dtypes.bfloat16),
    "B": (32, ml_dtypes.bfloat16),
    "e": (16, ml_dtypes.float8_e4m3fn),
    "E": (16, ml_dtypes.float8_e5m2),
}

#: Spellings in shell-style braces, then the result's and the operands' letters.
EXACT = """
{add,sub,mul.lo,mul.hi,min,max}.{s,u}32 rrr; {add,mul.lo,mul.hi,min}.{s,u}64 lll; add.sat.s32 rrr
{add,mul.lo,max}.{s,u}16 sss; mad.{lo,hi}.{s,u}32 rrrr; mad.lo.s64 llll; {div,rem}.{s,u}32 rrz
mul.wide.{s,u}32 lrr; mad.wide.{s,u}32 lrrl; mul.wide.{s,u}16 rss; {abs,neg}.s32 rr
{and,or,xor}.b32 rrr; {not,popc,clz,brev}.b32 rr; {popc,clz}.b64 rl; bfind.{s,u}32 rr
{shl.b,shr.s,shr.u}32 rrn; {shl.b,shr.s,shr.u}64 lln; {shl.b,shr.s,shr.u}16 ssn
shf.{l,r}.{wrap,clamp}.b32 rrrn; bfe.{s,u}32 rrnn; bfe.{s,u}64 llnn; bfi.b32 rrrnn; prmt.b32 rrrr
lop3.b32 rrrr ,0x96; lop3.b32 rrrr ,0xe8; selp.b32 rrrp; {and,or,xor}.pred ppp
setp.{lt,ge}.{s,u}32 prr; setp.{lt,ne}.s64 pll; setp.gt.s16 pss; setp.lt.{and,xor}.s32 prrp
setp.{eq,ne,lt,ge,equ,neu,ltu,geu,num,nan}.f32 pff; setp.eq.ftz.f32 pff
{add,mul}.{rn,rz,rm,rp}{,.ftz}.f32 fff; sub{,.ftz,.sat}.f32 fff; div.rn{,.ftz}.f32 fff
fma.{rn,rz,rm,rp}{,.ftz}.f32 ffff; fma.rn.sat.f32 ffff; {sqrt,rcp}.rn.f32 ff
{min,max}{,.ftz,.NaN}.f32 fff; {abs,neg}{,.ftz}.f32 ff; copysign.f32 fff
{add.rn,mul.rn,div.rn,max}.f64 ddd; fma.rn.f64 dddd
{add.rn,sub.rn,mul.rn,min,max}.f16x2 HHH; fma.rn.f16x2 HHHH; {add.rn,mul.rn}.f16 hhh
{add.rn,mul.rn,max}.bf16x2 BBB; fma.rn.bf16x2 BBBB; neg.bf16x2 BB
cvt.{rn,rz,rn.relu,rn.satfinite}.f16.f32 hf; cvt.{rn,rz,rn.satfinite}.bf16.f32 bf
cvt.{rn,rz,rn.relu}.f16x2.f32 Hff; cvt.{rn,rz,rn.relu}.bf16x2.f32 Bff
cvt.f32.f16 fh; cvt.f32.bf16 fb; cvt.f64.f32 df; cvt.rn.f32.f64 fd
cvt.rn.satfinite{,.relu}.e4m3x2.f32 eff; cvt.rn.satfinite.e5m2x2.f32 Eff
cvt.rn.satfinite.e4m3x2.f16x2 eH; cvt.rn.f16x2.e4m3x2 He; cvt.rn.f16x2.e5m2x2 HE
cvt.{rni,rzi,rmi,rpi}.{s,u}32.f32 rf; cvt.rzi.{s,u}64.f32 lf; cvt.{rni,rzi,rmi,rpi,sat}.f32.f32 ff
cvt.{rn,rz,rm,rp}.f32.{s,u}32 fr; cvt.rn.f32.{s,u}64 fl; cvt.rn.f16.s32 hr
cvt.{s64.s32,u64.u32} lr; cvt.u32.u64 rl; cvt.s32.{s8,s16} rr; cvt{,.sat}.{s,u}16.s32 sr
shfl.sync.{idx,bfly,down}.b32 rrw ,31,-1; shfl.sync.up.b32 rrw ,0,-1
shfl.sync.{idx,bfly,down}.b32 rrw ,0x181f,-1; shfl.sync.up.b32 rrw ,0x1800,-1
vote.sync.ballot.b32 rp ,-1; vote.sync.{all,any,uni}.pred pp ,-1; match.any.sync.b32 rw ,-1
redux.sync.{add.s,min.s,max.u,or.b}32 rr ,-1; movmatrix.sync.aligned.m8n8.trans.b16 rr
"""

#: The ISA's error bounds, with room for the emulator's own rounding.
APPROXIMATE = {
    "{ex2,rcp,rsqrt,sqrt}.approx{,.ftz}.f32 fg; div.{approx,full}.f32 fgg": (2**-21, 2**-126),
    "ex2.approx.ftz.f32 ff": (2**-21, 2**-126),
    "lg2.approx{,.ftz}.f32 fg": (2**-21, 2**-21),
    "tanh.approx.f32 ff": (2**-10, 2**-126),
    "{ex2,tanh}.approx.f16x2 HH": (2**-9, 2**-10),
    "ex2.approx.ftz.bf16x2 BB": (2**-6, 2**-126),
}

#: Zeros, ties, and the limits of the narrow types.
EDGES = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, 2.5, -0.5, 1e-40, 65520.0, 464.0, 2.0**31]


def values(rng, letter, position):
    width, dtype = OPERANDS[letter][0], np.dtype(OPERANDS[letter][1])
    lanes = width // 8 // dtype.itemsize
    data = random_bytes(rng, COUNT * width // 8).view(dtype).copy()
    ordinary = random_bytes(rng, 4 * len(data)).view(np.int32) / 2**27
    if letter == "p":
        data[:] = data & 1
        data[:32], data[32:64] = 0, 1
    elif letter in "nw":
        data %= 72 if letter == "n" else 32
    elif letter == "z":
        data = (data.view(np.int32) >> (data % 32).astype(np.int32)).view(dtype)
        data[data + np.uint32(1) < 2] = 3
    elif letter == "g":
        data = ordinary.astype(dtype)
    else:
        edges = EDGES
        if dtype.kind == "u":
            edges = [0, 1, 2**width - 1, 2 ** (width - 1), 2 ** (width - 1) - 1]
        else:
            data[len(data) // 2 :] = ordinary[len(data) // 2 :].astype(dtype)
            if letter == "f":  # Halfway between two values of each narrow type.
                for step, bit in enumerate((12, 15, 19, 20)):
                    ties = data.view(np.uint32)[768 + step :: 8]
                    ties[:] = (ties >> bit | 1) << bit
        # Every pair of edge values meets in the first two operands.
        pairs = [pair[position % 2] for pair in itertools.product(edges, repeat=2)]
        with np.errstate(over="ignore"):
            data[: len(pairs) * lanes : lanes] = np.array(pairs, dtype)
    return data.view(f"u{width // 8}").astype(np.uint64)


def scalar(rng, opcode, letters, tail, tolerance):
    def register(index):
        width = OPERANDS[letters[index]][0]
        return {16: "%h", 32: "%r", 64: "%rd"}[width] + str(index + 2), width

    lines = [f"FOR(%i, {COUNT // 128}) mad.lo.u32 %a, %i, 128, %t; mad.wide.u32 %rd0, %a, 8, %in;"]
    names = []
    for index, letter in enumerate(letters):
        name, width = register(index)
        if index:
            lines.append(f"ld.global.b{width} {name}, [%rd0+{8 * COUNT * (index - 1)}];")
        if index and letter == "p":
            lines.append(f"setp.ne.b16 %p{index}, {name}, 0;")
        names.append(f"%p{index}" if letter == "p" else name)
    lines.append(f"{opcode} {', '.join(names)}{tail};")
    name, width = register(0)
    if letters[0] == "p":
        lines.append(f"selp.b16 {name}, 1, 0, %p0;")
    lines.append(f"mad.wide.u32 %rd0, %a, {width // 8}, %out; st.global.b{width} [%rd0], {name};")
    source = np.stack([values(rng, letter, i) for i, letter in enumerate(letters[1:])])
    out = np.zeros(COUNT * width // 8, np.uint8).view(OPERANDS[letters[0]][1])
    return Case("\n".join([*lines, "ENDFOR"]), source, out, tolerance=tolerance)


def cases(table, tolerance):
    for row in re.split(r"[;\n]", table.strip()):
        pattern, letters, tail = [*row.split(), ""][:3]
        for parts in itertools.product(*(part.split(",") for part in re.split("[{}]", pattern))):
            opcode = "".join(parts)
            yield named(f"{opcode}-{letters}{tail}", scalar, opcode, letters, tail, tolerance)


CASES = dict(itertools.chain(cases(EXACT, None), *itertools.starmap(cases, APPROXIMATE.items())))
