// An 8-bit product with A in registers and B stored with K down its columns, as
// P and V are.
//
// RUN: %execute %s
//
// PY: for kernel in kernels("sm_90a"):
// PY:   p, v, out = integers(64, 128), integers(128, 64), blank(64, 64)
// PY:   kernel(p.astype(e4m3), v.astype(e4m3), out)
// PY:   check(out, p @ v)

!matrix = memref<?x?xf8E4M3FN>
!wide = !attn.smem<64x128xf8E4M3FN, swizzle = 128>
!tall = !attn.smem<128x64xf8E4M3FN, swizzle = 64>
!held = tensor<64x128xf8E4M3FN, #attn.layout<fragment>>
!product = tensor<64x64xf32, #attn.layout<fragment>>
!row = tensor<64xi32, #attn.layout<fragment>>

attn.kernel @wgmma_interleaved(%P: !matrix, %V: !matrix, %out: memref<64x64xf32>) {
  %p = attn.smem.region "p" : !wide
  %v = attn.smem.region "v" : !tall
  %turned = attn.smem.region "turned" : !wide
  %landed = attn.barrier "landed" arrivals = 4
  %group = attn.role "group" warps = 4
  %c0 = arith.constant 0 : index
  attn.on %group {
    attn.tma.load %P[%c0, %c0] box [64, 128] into %p signal barrier %landed : !matrix, !wide
    attn.tma.load %V[%c0, %c0] box [128, 64] into %v signal barrier %landed : !matrix, !tall
    attn.barrier.arrive %landed
    attn.barrier.wait %landed parity %c0
    attn.smem.convert transposed interleaved %v into %turned : !tall, !wide
    attn.proxy_fence
    attn.sync
    %held = attn.tile.load %p : !wide -> !held
    %future = attn.wgmma %held, transposed %turned interleaved : !held, !wide -> !attn.future<!product>
    %product = attn.wgmma.wait %future : !attn.future<!product>
    %row = attn.tile.iota 0 : !row
    attn.tile.scatter %product, %out[%row, %c0 : !row, index] : !product, memref<64x64xf32>
  }
}

func.func @main(%P: !matrix, %V: !matrix, %out: memref<64x64xf32>) {
  %c1 = arith.constant 1 : index
  attn.launch @wgmma_interleaved(%P, %V, %out) grid(%c1)
      : !matrix, !matrix, memref<64x64xf32>
  return
}
