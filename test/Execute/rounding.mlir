// Each operation in each rounding direction, against exact fractions. The first
// row has subnormal inputs and results, which flush to zero. On SM100 these are
// the packed instructions.
//
// RUN: %execute %s
//
// PY: from fractions import Fraction
// PY: tiny = np.finfo(np.float32).tiny
// PY: def rounded(exact, mode):
// PY:   near = np.float32(float(exact))
// PY:   error = Fraction(float(near)) - exact
// PY:   way = {"nearest": 0, "down": -1, "up": 1, "zero": -1 if exact > 0 else 1}[mode]
// PY:   result = np.nextafter(near, np.float32(way * np.inf)) if error * way < 0 else near
// PY:   return result if abs(result) >= tiny else 0
// PY: x = random(3, 128, 8)
// PY: x[:, 0, :2] = [[tiny / 2, 1.5 * tiny], [tiny, -tiny], [0, 0]]
// PY: a, b, c = np.vectorize(lambda v: Fraction(float(v * (abs(v) >= tiny))), otypes=[object])(x)
// PY: for mode in ("nearest", "zero", "down", "up"):
// PY:   for kernel in kernels(replace={"nearest": mode}):
// PY:     out = blank(4, 128, 8)
// PY:     kernel(x, out)
// PY:     check(out, np.vectorize(rounded, otypes=[float])([a + b, a - b, a * b, a * b + c], mode))

!array = memref<?x128x8xf32>
!inputs = !attn.smem<3 x 128x8xf32>
!input = !attn.smem<128x8xf32>
!tile = tensor<128x8xf32, #attn.layout<rows>>
!row = tensor<128xi32, #attn.layout<rows>>

attn.kernel @rounding(%in: !array, %out: !array) {
  %inputs = attn.smem.region "inputs" : !inputs
  %landed = attn.barrier "landed" arrivals = 4
  %group = attn.role "group" warps = 4
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  attn.on %group {
    scf.for %i = %c0 to %c3 step %c1 {
      %input = attn.stage %inputs[%i : index] : !inputs
      attn.tma.load %in[%i, %c0, %c0] box [1, 128, 8] into %input signal barrier %landed
          : !array, !input
    }
    attn.barrier.arrive %landed
    attn.barrier.wait %landed parity %c0
    %a_smem = attn.stage %inputs[%c0 : index] : !inputs
    %a = attn.tile.load %a_smem : !input -> !tile
    %b_smem = attn.stage %inputs[%c1 : index] : !inputs
    %b = attn.tile.load %b_smem : !input -> !tile
    %c_smem = attn.stage %inputs[%c2 : index] : !inputs
    %c = attn.tile.load %c_smem : !input -> !tile
    %row = attn.tile.iota 0 : !row
    %add = attn.rounded add nearest %a, %b : !tile
    attn.tile.scatter %add, %out[%c0, %row, %c0 : index, !row, index] : !tile, !array
    %sub = attn.rounded sub nearest %a, %b : !tile
    attn.tile.scatter %sub, %out[%c1, %row, %c0 : index, !row, index] : !tile, !array
    %mul = attn.rounded mul nearest %a, %b : !tile
    attn.tile.scatter %mul, %out[%c2, %row, %c0 : index, !row, index] : !tile, !array
    %fma = attn.rounded fma nearest %a, %b, %c : !tile
    attn.tile.scatter %fma, %out[%c3, %row, %c0 : index, !row, index] : !tile, !array
  }
}

func.func @main(%in: !array, %out: !array) {
  %c1 = arith.constant 1 : index
  attn.launch @rounding(%in, %out) grid(%c1)
      : !array, !array
  return
}
