// MLA decode's staged output. Two weight-stationary products of 64x256 lie
// folded in TMEM. The epilogue fills four slots of two 64x64 blocks each, over
// the dead KV stage, and a store warp sends them on. The table gives each
// block's byte offset and first output column.
//
// RUN: %execute %s
//
// PY: table = [[(73728, 0), (81920, 128)], [(90112, 64), (98304, 192)],
// PY:          [(106496, 256), (114688, 384)], [(122880, 320), (131072, 448)]]
// PY: for kernel in kernels("sm_100a"):
// PY:   p, v, out = integers(64, 64), integers(64, 512), blank(64, 512, dtype=bf16)
// PY:   seen = blank(4, 2, 2, dtype=np.int32)
// PY:   kernel(p.astype(bf16), v.astype(bf16), out, seen)
// PY:   check(out, (p @ v).astype(bf16))
// PY:   check(seen, table)

!square = memref<64x64xbf16>
!wide = memref<64x512xbf16>
!table = memref<4x2x2xi32>
!stage = !attn.smem<64x576xbf16, swizzle = 128>
!p = !attn.smem<64x64xbf16, swizzle = 128>
!v = !attn.smem<64x512xbf16, swizzle = 128>
!v_half = !attn.smem<64x256xbf16, swizzle = 128>
!staging = !attn.smem<4 x 128x64xbf16, swizzle = 128>
!blocks = !attn.smem<128x64xbf16, swizzle = 128>
!block = !attn.smem<64x64xbf16, swizzle = 128, of 128>
!rounds = !attn.tmem<2 x 64x256xf32, folded>
!round = !attn.tmem<64x256xf32, folded>
!lanes = !attn.tmem<128x256xf32>
!part = !attn.tmem<128x64xf32>
!values = tensor<128x64xf32, #attn.layout<rows>>
!rounded = tensor<128x64xbf16, #attn.layout<rows>>

attn.kernel @output_pipeline(%P: !square, %V: !wide, %out: !wide, %seen: !table) {
  %q = attn.smem.region "q" : !stage
  %kv = attn.smem.region "kv" : !stage
  %staging = attn.smem.region "staging" overlays(%kv : !stage) : !staging
  %o = attn.tmem.tile "o" : !rounds
  %landed = attn.barrier "landed" arrivals = 1
  %done = attn.pipeline "done" stages = 1 one_way
  %output = attn.pipeline "output" stages = 4
  %epilogue = attn.role "epilogue" warps = 4
  %multiply = attn.role "multiply" warps = 1
  %store = attn.role "store" warps = 1
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %c256 = arith.constant 256 : index
  %c512 = arith.constant 512 : index
  attn.on %multiply {
    %v = attn.slice %kv[%c0, %c0] : !stage to !v
    %p = attn.slice %kv[%c0, %c512] : !stage to !p
    attn.tma.load %V[%c0, %c0] box [64, 512] into %v signal barrier %landed : !wide, !v
    attn.tma.load %P[%c0, %c0] box [64, 64] into %p signal barrier %landed : !square, !p
    attn.barrier.arrive %landed
    attn.barrier.wait %landed parity %c0
    %slot = attn.acquire %done
    scf.for %n = %c0 to %c2 step %c1 {
      %column = arith.muli %n, %c256 : index
      %half = attn.slice %v[%c0, %column] : !v to !v_half
      %round = attn.stage %o[%n : index] : !rounds
      attn.mma %round, %p, %half weight_stationary : !round, !p, !v_half
    }
    attn.commit %slot by mma
  }
  attn.on %epilogue {
    %ready = attn.wait %done
    %lanes = attn.view %o : !rounds to !lanes
    scf.for %column = %c0 to %c256 step %c64 {
      %part = attn.slice %lanes[%c0, %column] : !lanes to !part
      %values = attn.tmem.load %part : !part -> !values
      %rounded = arith.truncf %values : !values to !rounded
      %slot = attn.acquire %output
      %blocks = attn.stage %staging[%slot] : !staging
      attn.tile.store %rounded, %blocks : !rounded, !blocks
      attn.proxy_fence
      attn.commit %slot
    }
  }
  attn.on %store {
    %base = attn.inline_ptx "mov.b32 $0, $1;" reads(%q : !stage) -> i32
    scf.for %number = %c0 to %c4 step %c1 {
      %slot = attn.wait %output
      %blocks = attn.stage %staging[%slot] : !staging
      %n = arith.divui %number, %c2 : index
      %m = arith.remui %number, %c2 : index
      %round = arith.muli %n, %c256 : index
      %step = arith.muli %m, %c64 : index
      %first = arith.addi %round, %step : index
      scf.for %half = %c0 to %c2 step %c1 {
        %row = arith.muli %half, %c64 : index
        %block = attn.slice %blocks[%row, %c0] : !blocks to !block
        %fold = arith.muli %half, %c128 : index
        %column = arith.addi %first, %fold : index
        attn.tma.store %out[%c0, %column] box [64, 64] from %block : !wide, !block

        %offset = attn.inline_ptx "sub.s32 $0, $2, $1;" (%base : i32) reads(%block : !block) -> i32
        %column32 = arith.index_cast %column : index to i32
        %elected = attn.elect
        scf.if %elected {
          memref.store %offset, %seen[%number, %half, %c0] : !table
          memref.store %column32, %seen[%number, %half, %c1] : !table
        }
      }
      attn.tma.wait
      attn.release %slot
    }
  }
}

func.func @main(%P: !square, %V: !wide, %out: !wide, %seen: !table) {
  %c1 = arith.constant 1 : index
  attn.launch @output_pipeline(%P, %V, %out, %seen) grid(%c1)
      : !square, !wide, !wide, !table
  return
}
