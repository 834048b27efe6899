// Each CTA of a cluster fetches a share of every tile for all of them, and a
// stage is filled again only when all have released it.
//
// RUN: %execute %s
//
// PY: for ctas in (2, 4):
// PY:   for kernel in kernels(replace={"cluster = 2": f"cluster = {ctas}"}):
// PY:     x, copies = random(5 * 16, 256, dtype=bf16), blank(ctas, 5 * 16, 256, dtype=bf16)
// PY:     kernel(x, copies)
// PY:     check(copies, [x] * ctas)

!ring = !attn.smem<2 x 16x256xbf16, swizzle = 128>
!tile = !attn.smem<16x256xbf16, swizzle = 128>

attn.kernel @multicast(%x: memref<?x256xbf16>, %copies: memref<?x?x256xbf16>) cluster = 2 {
  %ring = attn.smem.region "ring" : !ring
  %tiles = attn.pipeline "tiles" stages = 2 scope = cluster
  %load = attn.role "load" warps = 1
  %store = attn.role "store" warps = 1
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %rows = memref.dim %x, %c0 : memref<?x256xbf16>
  scf.for %row = %c0 to %rows step %c16 {
    attn.on %load {
      %slot = attn.acquire %tiles
      %tile = attn.stage %ring[%slot] : !ring
      attn.tma.load %x[%row, %c0] box [16, 256] into %tile signal %slot multicast evict last
          : memref<?x256xbf16>, !tile
      attn.commit %slot
    }
    attn.on %store {
      %slot = attn.wait %tiles
      %tile = attn.stage %ring[%slot] : !ring
      %rank = attn.cta_rank
      attn.tma.store %copies[%rank, %row, %c0] box [1, 16, 256] from %tile
          : memref<?x?x256xbf16>, !tile
      attn.tma.wait
      attn.release %slot
    }
  }
}

func.func @main(%x: memref<?x256xbf16>, %copies: memref<?x?x256xbf16>) {
  %c1 = arith.constant 1 : index
  attn.launch @multicast(%x, %copies) grid(%c1)
      : memref<?x256xbf16>, memref<?x?x256xbf16>
  return
}
