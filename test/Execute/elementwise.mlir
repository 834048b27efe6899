// The float functions of arith and math, in f32 and in the 16-bit types. The
// special-function unit's are approximate, and tanh the most so.
//
// RUN: %execute %s
//
// PY: a, b = np.abs(random(2, 128, 8)) + 0.25
// PY: b[::2] *= -1
// PY: unary = dict(absf=abs, ceil=np.ceil, floor=np.floor, round=lambda x: np.floor(x + 0.5),
// PY:              roundeven=np.rint, trunc=np.trunc, sqrt=np.sqrt, rsqrt=lambda x: x**-0.5, exp=np.exp,
// PY:              exp2=np.exp2, log=np.log, log2=np.log2, tanh=np.tanh, sin=np.sin, cos=np.cos)
// PY: binary = dict(addf=np.add, subf=np.subtract, mulf=np.multiply, divf=np.divide, remf=np.fmod,
// PY:               maximumf=np.maximum, minimumf=np.minimum, maxnumf=np.fmax, minnumf=np.fmin)
// PY: for name, dtype, error in [("f32", np.float32, 2**-19), ("f16", np.float16, 2**-10), ("bf16", bf16, 2**-7)]:
// PY:   for kernel in kernels(replace={"f32": name}):
// PY:     x, out = np.array([a, b], dtype), blank(24, 128, 8, dtype=dtype)
// PY:     kernel(x, out)
// PY:     x = x.astype(float)
// PY:     expected = {f: unary[f](x[0]) for f in unary} | {f: binary[f](*x) for f in binary}
// PY:     for row, (function, values) in zip(out, expected.items(), strict=True):
// PY:       bound = max(error, 2**-10 * (function == "tanh"))
// PY:       check(row, values, relative=bound, absolute=error)

!array = memref<?x128x8xf32>
!inputs = !attn.smem<256x8xf32>
!input = !attn.smem<128x8xf32>
!tile = tensor<128x8xf32, #attn.layout<rows>>
!row = tensor<128xi32, #attn.layout<rows>>

attn.kernel @elementwise(%in: !array, %out: !array) {
  %inputs = attn.smem.region "inputs" : !inputs
  %landed = attn.barrier "landed" arrivals = 4
  %group = attn.role "group" warps = 4
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %c5 = arith.constant 5 : index
  %c6 = arith.constant 6 : index
  %c7 = arith.constant 7 : index
  %c8 = arith.constant 8 : index
  %c9 = arith.constant 9 : index
  %c10 = arith.constant 10 : index
  %c11 = arith.constant 11 : index
  %c12 = arith.constant 12 : index
  %c13 = arith.constant 13 : index
  %c14 = arith.constant 14 : index
  %c15 = arith.constant 15 : index
  %c16 = arith.constant 16 : index
  %c17 = arith.constant 17 : index
  %c18 = arith.constant 18 : index
  %c19 = arith.constant 19 : index
  %c20 = arith.constant 20 : index
  %c21 = arith.constant 21 : index
  %c22 = arith.constant 22 : index
  %c23 = arith.constant 23 : index
  %c128 = arith.constant 128 : index
  attn.on %group {
    attn.tma.load %in[%c0, %c0, %c0] box [2, 128, 8] into %inputs signal barrier %landed
        : !array, !inputs
    attn.barrier.arrive %landed
    attn.barrier.wait %landed parity %c0
    %first = attn.slice %inputs[%c0, %c0] : !inputs to !input
    %second = attn.slice %inputs[%c128, %c0] : !inputs to !input
    %a = attn.tile.load %first : !input -> !tile
    %b = attn.tile.load %second : !input -> !tile
    %row = attn.tile.iota 0 : !row
    %absf = math.absf %a : !tile
    attn.tile.scatter %absf, %out[%c0, %row, %c0 : index, !row, index] : !tile, !array
    %ceil = math.ceil %a : !tile
    attn.tile.scatter %ceil, %out[%c1, %row, %c0 : index, !row, index] : !tile, !array
    %floor = math.floor %a : !tile
    attn.tile.scatter %floor, %out[%c2, %row, %c0 : index, !row, index] : !tile, !array
    %round = math.round %a : !tile
    attn.tile.scatter %round, %out[%c3, %row, %c0 : index, !row, index] : !tile, !array
    %roundeven = math.roundeven %a : !tile
    attn.tile.scatter %roundeven, %out[%c4, %row, %c0 : index, !row, index] : !tile, !array
    %trunc = math.trunc %a : !tile
    attn.tile.scatter %trunc, %out[%c5, %row, %c0 : index, !row, index] : !tile, !array
    %sqrt = math.sqrt %a : !tile
    attn.tile.scatter %sqrt, %out[%c6, %row, %c0 : index, !row, index] : !tile, !array
    %rsqrt = math.rsqrt %a : !tile
    attn.tile.scatter %rsqrt, %out[%c7, %row, %c0 : index, !row, index] : !tile, !array
    %exp = math.exp %a : !tile
    attn.tile.scatter %exp, %out[%c8, %row, %c0 : index, !row, index] : !tile, !array
    %exp2 = math.exp2 %a : !tile
    attn.tile.scatter %exp2, %out[%c9, %row, %c0 : index, !row, index] : !tile, !array
    %log = math.log %a : !tile
    attn.tile.scatter %log, %out[%c10, %row, %c0 : index, !row, index] : !tile, !array
    %log2 = math.log2 %a : !tile
    attn.tile.scatter %log2, %out[%c11, %row, %c0 : index, !row, index] : !tile, !array
    %tanh = math.tanh %a : !tile
    attn.tile.scatter %tanh, %out[%c12, %row, %c0 : index, !row, index] : !tile, !array
    %sin = math.sin %a : !tile
    attn.tile.scatter %sin, %out[%c13, %row, %c0 : index, !row, index] : !tile, !array
    %cos = math.cos %a : !tile
    attn.tile.scatter %cos, %out[%c14, %row, %c0 : index, !row, index] : !tile, !array
    %addf = arith.addf %a, %b : !tile
    attn.tile.scatter %addf, %out[%c15, %row, %c0 : index, !row, index] : !tile, !array
    %subf = arith.subf %a, %b : !tile
    attn.tile.scatter %subf, %out[%c16, %row, %c0 : index, !row, index] : !tile, !array
    %mulf = arith.mulf %a, %b : !tile
    attn.tile.scatter %mulf, %out[%c17, %row, %c0 : index, !row, index] : !tile, !array
    %divf = arith.divf %a, %b : !tile
    attn.tile.scatter %divf, %out[%c18, %row, %c0 : index, !row, index] : !tile, !array
    %remf = arith.remf %a, %b : !tile
    attn.tile.scatter %remf, %out[%c19, %row, %c0 : index, !row, index] : !tile, !array
    %maximumf = arith.maximumf %a, %b : !tile
    attn.tile.scatter %maximumf, %out[%c20, %row, %c0 : index, !row, index] : !tile, !array
    %minimumf = arith.minimumf %a, %b : !tile
    attn.tile.scatter %minimumf, %out[%c21, %row, %c0 : index, !row, index] : !tile, !array
    %maxnumf = arith.maxnumf %a, %b : !tile
    attn.tile.scatter %maxnumf, %out[%c22, %row, %c0 : index, !row, index] : !tile, !array
    %minnumf = arith.minnumf %a, %b : !tile
    attn.tile.scatter %minnumf, %out[%c23, %row, %c0 : index, !row, index] : !tile, !array
  }
}

func.func @main(%in: !array, %out: !array) {
  %c1 = arith.constant 1 : index
  attn.launch @elementwise(%in, %out) grid(%c1)
      : !array, !array
  return
}
