// Inline PTX gets its operands in order, with each kind of register, and the
// addresses of the tiles that it names.
//
// RUN: %execute %s
//
// PY: for kernel in kernels():
// PY:   out = blank(3, 32, dtype=np.int32)
// PY:   kernel(out, 2.5, 3 << 32)
// PY:   lane = np.arange(32)
// PY:   check(out, [lane * 7 + 3, 31 - lane, np.where(lane < 5, 2, -1)])

!scratch = !attn.smem<1x32xi32>

attn.kernel @inline_ptx(%out: memref<3x32xi32>, %x: f32, %wide: i64) {
  %scratch = attn.smem.region "scratch" : !scratch
  %warp = attn.role "warp" warps = 1
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c7 = arith.constant 7 : index
  attn.on %warp {
    %thread = attn.thread_id
    %lane = attn.inline_ptx "mov.u32 $0, %laneid;" -> i32
    %mixed = attn.inline_ptx "{ .reg .b32 low, high; mov.b64 {low, high}, $3; mad.lo.s32 $0, $1, $2, high; }"
        (%lane, %c7, %wide : i32, index, i64) -> i32
    memref.store %mixed, %out[%c0, %thread] : memref<3x32xi32>

    attn.inline_ptx "{ .reg .b32 at; mad.lo.s32 at, $0, 4, $1; st.shared.u32 [at], $0; }"
        (%lane : i32) writes(%scratch : !scratch)
    attn.sync
    %mirrored = attn.inline_ptx "{ .reg .b32 at; mad.lo.s32 at, $1, -4, $2; ld.shared.u32 $0, [at + 124]; }"
        (%lane : i32) reads(%scratch : !scratch) -> i32
    memref.store %mirrored, %out[%c1, %thread] : memref<3x32xi32>

    %low = attn.inline_ptx "setp.lt.s32 $0, $1, 5;" (%lane : i32) -> i1
    %chosen = attn.inline_ptx "selp.f32 $0, $1, 0fBF800000, $2;" (%x, %low : f32, i1) -> f32
    %whole = arith.fptosi %chosen : f32 to i32
    memref.store %whole, %out[%c2, %thread] : memref<3x32xi32>
  }
}

func.func @main(%out: memref<3x32xi32>, %x: f32, %wide: i64) {
  %c1 = arith.constant 1 : index
  attn.launch @inline_ptx(%out, %x, %wide) grid(%c1)
      : memref<3x32xi32>, f32, i64
  return
}
