// A comes from TMEM, with K split as attention splits P: the product starts on
// the first three quarters while the last is still being stored.
//
// RUN: %execute %s
//
// PY: for name, dtype in {"bf16": bf16, "f8E4M3FN": e4m3}.items():
// PY:   for kernel in kernels("sm_100a", replace={"bf16": name}):
// PY:     a, b, out = integers(128, 128), integers(128, 128), blank(128, 128)
// PY:     kernel(a.astype(dtype), b.astype(dtype), out)
// PY:     check(out, a @ b)

!matrix = memref<128x128xbf16>
!smem = !attn.smem<128x128xbf16, swizzle = 128>
!b_most = !attn.smem<96x128xbf16, swizzle = 128, of 128>
!b_rest = !attn.smem<32x128xbf16, swizzle = 128, of 128>
!d = !attn.tmem<128x128xf32>
!p = !attn.tmem<128x128xbf16>
!p_most = !attn.tmem<128x96xbf16>
!p_rest = !attn.tmem<128x32xbf16>
!all = tensor<128x128xbf16, #attn.layout<rows>>
!most = tensor<128x96xbf16, #attn.layout<rows>>
!rest = tensor<128x32xbf16, #attn.layout<rows>>
!product = tensor<128x128xf32, #attn.layout<rows>>
!row = tensor<128xi32, #attn.layout<rows>>

attn.kernel @mma_from_tmem(%A: !matrix, %B: !matrix, %out: memref<128x128xf32>) {
  %a = attn.smem.region "a" : !smem
  %b = attn.smem.region "b" : !smem
  %d = attn.tmem.tile "d" : !d
  %p = attn.tmem.tile "p" : !p
  %landed = attn.barrier "landed" arrivals = 1
  %parts = attn.pipeline "parts" stages = 1 substages = 2 one_way
  %done = attn.pipeline "done" stages = 1 one_way
  %group = attn.role "group" warps = 4
  %multiply = attn.role "multiply" warps = 1
  %c0 = arith.constant 0 : index
  %c96 = arith.constant 96 : index
  %p_most = attn.slice %p[%c0, %c0] : !p to !p_most
  %p_rest = attn.slice %p[%c0, %c96] : !p to !p_rest
  attn.on %multiply {
    attn.tma.load %A[%c0, %c0] box [128, 128] into %a signal barrier %landed : !matrix, !smem
    attn.tma.load %B[%c0, %c0] box [128, 128] into %b signal barrier %landed : !matrix, !smem
    attn.barrier.arrive %landed
    attn.barrier.wait %landed parity %c0
    %b_most = attn.slice %b[%c0, %c0] : !smem to !b_most
    %b_rest = attn.slice %b[%c96, %c0] : !smem to !b_rest
    %result = attn.acquire %done
    %first = attn.wait %parts
    attn.mma %d, %p_most, %b_most : !d, !p_most, !b_most
    %second = attn.wait %parts
    %true = arith.constant true
    attn.mma %d, %p_rest, %b_rest accumulate %true : !d, !p_rest, !b_rest
    attn.commit %result by mma
  }
  attn.on %group {
    attn.barrier.wait %landed parity %c0
    %all = attn.tile.load %a : !smem -> !all
    %most = attn.tile.slice %all[0] : !all to !most
    %rest = attn.tile.slice %all[96] : !all to !rest
    %first = attn.acquire %parts
    attn.tmem.store %most, %p_most : !most, !p_most
    attn.tmem.wait
    attn.commit %first
    %second = attn.acquire %parts
    attn.tmem.store %rest, %p_rest : !rest, !p_rest
    attn.tmem.wait
    attn.commit %second

    %result = attn.wait %done
    %product = attn.tmem.load %d : !d -> !product
    %row = attn.tile.iota 0 : !row
    attn.tile.scatter %product, %out[%row, %c0 : !row, index] : !product, memref<128x128xf32>
  }
}

func.func @main(%A: !matrix, %B: !matrix, %out: memref<128x128xf32>) {
  %c1 = arith.constant 1 : index
  attn.launch @mma_from_tmem(%A, %B, %out) grid(%c1)
      : !matrix, !matrix, memref<128x128xf32>
  return
}
