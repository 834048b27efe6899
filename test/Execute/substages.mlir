// The two halves of each stage are signalled separately. The consumer holds
// each half until it has started on the next, so slots are carried by its loop
// and released late.
//
// RUN: %execute %s
//
// PY: for kernel in kernels():
// PY:   for steps in (1, 2, 7):
// PY:     x, copy = (make(8, 128 * steps, dtype=bf16) for make in (random, blank))
// PY:     kernel(x, copy)
// PY:     check(copy, x)

!matrix = memref<8x?xbf16>
!ring = !attn.smem<2 x 8x128xbf16, swizzle = 128>
!tile = !attn.smem<8x128xbf16, swizzle = 128>
!half = !attn.smem<8x64xbf16, swizzle = 128>

attn.kernel @substages(%x: !matrix, %copy: !matrix) {
  %ring = attn.smem.region "ring" : !ring
  %halves = attn.pipeline "halves" stages = 2 substages = 2
  %load = attn.role "load" warps = 1
  %store = attn.role "store" warps = 1
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %c2 = arith.constant 2 : index
  %columns = memref.dim %x, %c1 : !matrix
  %count = arith.ceildivsi %columns, %c64 : index
  %steps = arith.maxsi %count, %c1 : index
  attn.on %load {
    scf.for %step = %c0 to %steps step %c1 {
      %column = arith.muli %step, %c64 : index
      %part = arith.remui %step, %c2 : index
      %within = arith.muli %part, %c64 : index
      %slot = attn.acquire %halves
      %tile = attn.stage %ring[%slot] : !ring
      %half = attn.slice %tile[%c0, %within] : !tile to !half
      attn.tma.load %x[%c0, %column] box [8, 64] into %half signal %slot : !matrix, !half
      attn.commit %slot
    }
  }
  attn.on %store {
    %first = attn.wait %halves
    %first_tile = attn.stage %ring[%first] : !ring
    %first_half = attn.slice %first_tile[%c0, %c0] : !tile to !half
    attn.tma.store %copy[%c0, %c0] box [8, 64] from %first_half : !matrix, !half
    %last = scf.for %step = %c1 to %steps step %c1 iter_args(%held = %first) -> !attn.slot {
      %column = arith.muli %step, %c64 : index
      %part = arith.remui %step, %c2 : index
      %within = arith.muli %part, %c64 : index
      %slot = attn.wait %halves
      %tile = attn.stage %ring[%slot] : !ring
      %half = attn.slice %tile[%c0, %within] : !tile to !half
      attn.tma.store %copy[%c0, %column] box [8, 64] from %half : !matrix, !half
      attn.tma.wait pending = 1
      attn.release %held
      scf.yield %slot : !attn.slot
    }
    attn.tma.wait
    attn.release %last
  }
}

func.func @main(%x: !matrix, %copy: !matrix) {
  %c1 = arith.constant 1 : index
  attn.launch @substages(%x, %copy) grid(%c1)
      : !matrix, !matrix
  return
}
