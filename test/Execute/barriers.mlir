// Plain barriers. Two warpgroups swap row values across a named barrier. Each
// CTA then arrives on its peer's mbarrier, and both on a barrier of the whole
// cluster. One thread of each instance is elected.
//
// RUN: %execute %s
//
// PY: for kernel in kernels():
// PY:   swapped, elected = blank(2, 2, 128, dtype=np.int32), np.zeros((2, 2, 128), np.int32)
// PY:   kernel(swapped, elected)
// PY:   check(swapped, [[128 + np.arange(128), np.arange(128)]] * 2)
// PY:   check(elected.sum(axis=2), np.ones((2, 2)))

!array = memref<2x2x128xi32>
!rows = !attn.smem<2 x 1x128xi32>
!row = !attn.smem<1x128xi32>
!values = tensor<128xi32, #attn.layout<rows>>

attn.kernel @barriers(%swapped: !array, %elected: !array) cluster = 2 {
  %exchange = attn.smem.region "exchange" : !rows
  %written = attn.named_barrier "written" count = 2 warps = 8
  %from_peer = attn.barrier "from_peer" count = 2 arrivals = 4
  %everyone = attn.barrier "everyone" arrivals = 16 scope = cluster
  %swap = attn.role "swap" warps = 4 instances = 2
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c128 = arith.constant 128 : index
  attn.on %swap {
    %own = attn.instance
    %other = arith.subi %c1, %own : index
    %lanes = attn.tile.iota 0 : !values
    %first = arith.muli %own, %c128 : index
    %first32 = arith.index_cast %first : index to i32
    %firsts = attn.tile.broadcast %first32 : i32 to !values
    %mine = arith.addi %firsts, %lanes : !values
    %to = attn.stage %exchange[%own : index] : !rows
    attn.tile.store %mine, %to : !values, !row
    attn.named_barrier.arrive %written[%own]
    attn.named_barrier.sync %written[%other]
    %from = attn.stage %exchange[%other : index] : !rows
    %theirs = attn.tile.load %from : !row -> !values

    %rank = attn.cta_rank
    %peer = arith.subi %c1, %rank : index
    attn.barrier.arrive %from_peer[%own] in %peer
    attn.barrier.wait %from_peer[%own] parity %c0
    attn.barrier.arrive %everyone
    attn.barrier.wait %everyone parity %c0
    attn.tile.scatter %theirs, %swapped[%rank, %own, %lanes : index, index, !values]
        : !values, !array

    %thread = attn.thread_id
    %chosen = attn.elect
    %flag = arith.extui %chosen : i1 to i32
    memref.store %flag, %elected[%rank, %own, %thread] : !array
  }
}

func.func @main(%swapped: !array, %elected: !array) {
  %c1 = arith.constant 1 : index
  attn.launch @barriers(%swapped, %elected) grid(%c1)
      : !array, !array
  return
}
