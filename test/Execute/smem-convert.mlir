// 8-bit floats are widened or transposed in shared memory, by any number of
// warps. Every finite code is among them.
//
// RUN: %execute %s
//
// PY: order = [0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15]
// PY: turned = {"[64, 128] from": "[128, 64] from", "swizzle = 128": "swizzle = 64"}
// PY: for source, name in [(e4m3, "f8E4M3FN"), (e5m2, "f8E5M2")]:
// PY:   x = (np.arange(64 * 128) * 7 % 257).astype(np.uint8).view(source).reshape(64, 128)
// PY:   x[~np.isfinite(x.astype(float))] = 0
// PY:   cases = [({}, x, bf16), ({"bf16": "f16", "warps = 3": "warps = 4"}, x, np.float16)]
// PY:   for how, rows in [("transposed", x), ("transposed interleaved", x.reshape(4, 16, 128)[:, order])]:
// PY:     replace = turned | {"64x128xbf16": f"128x64x{name}", "convert %": f"convert {how} %"}
// PY:     cases.append((replace, rows.reshape(64, 128).T, source))
// PY:   for replace, expected, dtype in cases:
// PY:     for kernel in kernels("sm_90a", replace=replace | {"f8E4M3FN": name}):
// PY:       out = blank(*expected.shape, dtype=dtype)
// PY:       kernel(x, out)
// PY:       check(out, expected)

!input = memref<64x128xf8E4M3FN>
!output = memref<64x128xbf16>
!from = !attn.smem<64x128xf8E4M3FN, swizzle = 32>
!to = !attn.smem<64x128xbf16, swizzle = 128>

attn.kernel @smem_convert(%x: !input, %out: !output) {
  %from = attn.smem.region "from" : !from
  %to = attn.smem.region "to" : !to
  %landed = attn.pipeline "landed" stages = 1 one_way
  %load = attn.role "load" warps = 1
  %group = attn.role "group" warps = 3
  %c0 = arith.constant 0 : index
  attn.on %load {
    %slot = attn.acquire %landed
    attn.tma.load %x[%c0, %c0] box [64, 128] into %from signal %slot : !input, !from
    attn.commit %slot
  }
  attn.on %group {
    %slot = attn.wait %landed
    attn.smem.convert %from into %to : !from, !to
    attn.proxy_fence
    attn.sync
    attn.tma.store %out[%c0, %c0] box [64, 128] from %to : !output, !to
  }
}

func.func @main(%x: !input, %out: !output) {
  %c1 = arith.constant 1 : index
  attn.launch @smem_convert(%x, %out) grid(%c1)
      : !input, !output
  return
}
