// Views, guards, checks and workspace, with a dependent launch. The function
// copies a view of its input through the workspace.
//
// RUN: %execute %s
//
// PY: for kernel in kernels():
// PY:   x = random(4, 3, 12)
// PY:   for first, direct in [(0, False), (1, True), (1, False)]:
// PY:     out = blank(9, 3)
// PY:     kernel(x, out, first, direct)
// PY:     view = x.reshape(12, 3, 4)[first:first + 9, :, 2]
// PY:     check(out, view if direct else x.reshape(12, 12)[:3, first:first + 9].T)
// PY:   with raises(ValueError, match="'x' is too small in dimension 0"):
// PY:     kernel(x, out, 4, True)
// PY:   with raises(ValueError, match="'x' is too small in dimension 1"):
// PY:     kernel(x, out, 4, False)
// PY:   with raises(ValueError, match="'x' must be dense in dimension 0"):
// PY:     kernel(x[::2], out, 0, True)
// PY:   with raises(ValueError, match="first must not be negative"):
// PY:     kernel(x, out, -1, True)

!any = memref<?x?xf32, strided<[?, ?], offset: ?>>
!x = memref<?x3x12xf32, strided<[?, 12, 1]>>
!rows = memref<?x12xf32, strided<[12, 1]>>
!split = memref<?x3x4xf32, strided<[12, 4, 1]>>

attn.kernel @copy(%from: !any, %to: !any) {
  %warp = attn.role "warp" warps = 1
  %c1 = arith.constant 1 : index
  attn.start_next
  attn.await_previous
  attn.on %warp {
    %row = attn.cluster_id y
    %column = attn.thread_id
    %columns = memref.dim %to, %c1 : !any
    %inside = arith.cmpi slt, %column, %columns : index
    scf.if %inside {
      %value = memref.load %from[%row, %column] : !any
      memref.store %value, %to[%row, %column] : !any
    }
  }
}

func.func @main(%x: !x {attn.name = "x"}, %out: memref<9x3xf32>, %first: index, %direct: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %valid = arith.cmpi sge, %first, %c0 : index
  cf.assert %valid, "first must not be negative"
  %rows = memref.collapse_shape %x [[0, 1], [2]] : !x into !rows
  %count = memref.dim %rows, %c0 : !rows
  %source = scf.if %direct -> !any {
    %split = memref.expand_shape %rows [[0], [1, 2]] output_shape [%count, 3, 4] : !rows into !split
    %part = memref.subview %split[%first, 0, 2] [9, 3, 1] [1, 1, 1]
        : !split to memref<9x3xf32, strided<[12, 4], offset: ?>>
    %view = memref.cast %part : memref<9x3xf32, strided<[12, 4], offset: ?>> to !any
    scf.yield %view : !any
  } else {
    %part = memref.subview %rows[0, %first] [3, 9] [1, 1]
        : !rows to memref<3x9xf32, strided<[12, 1], offset: ?>>
    %turned = memref.transpose %part (i, j) -> (j, i)
        : memref<3x9xf32, strided<[12, 1], offset: ?>> to memref<9x3xf32, strided<[1, 12], offset: ?>>
    %view = memref.cast %turned : memref<9x3xf32, strided<[1, 12], offset: ?>> to !any
    %flat = attn.workspace(%count) : memref<?x9xf32>
    %scratch = memref.reinterpret_cast %flat to offset: [5], sizes: [9, 3], strides: [1, 9]
        : memref<?x9xf32> to memref<9x3xf32, strided<[1, 9], offset: 5>>
    %staged = memref.cast %scratch : memref<9x3xf32, strided<[1, 9], offset: 5>> to !any
    attn.launch @copy(%view, %staged) grid(%c1, %c9) : !any, !any
    scf.yield %staged : !any
  }
  %to = memref.cast %out : memref<9x3xf32> to !any
  attn.launch dependent @copy(%source, %to) grid(%c1, %c9) : !any, !any
  return
}
