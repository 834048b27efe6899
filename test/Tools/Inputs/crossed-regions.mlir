attn.kernel @control_flow(%x: memref<?xi32>, %out: memref<32x4xi32>) {
  %warp = attn.role "warp" warps = 1
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %five = arith.constant 5 : i32
  %count = memref.dim %x, %c0 : memref<?xi32>
  %found:3 = scf.parallel (%i) = (%c1) to (%count) step (%c2)
      init (%five, %five, %five) -> (i32, i32, i32) {
    %element = memref.load %x[%i] : memref<?xi32>
    scf.reduce(%element, %element, %element : i32, i32, i32) {
      %sum = arith.addi %a, %b : i32
      scf.reduce.return %sum : i32
    }, {
    ^bb0(%a: i32, %b: i32):
      %least = arith.minsi %a, %b : i32
      scf.reduce.return %least : i32
    }, {
    ^bb0(%a: i32, %b: i32):
      %most = arith.maxsi %a, %b : i32
    ^bb0(%a: i32, %b: i32):
      scf.reduce.return %most : i32
    }
}
