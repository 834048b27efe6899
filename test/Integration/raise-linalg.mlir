// RUN: fa-opt %s --attn-raise --canonicalize --verify-diagnostics | FileCheck %s

!x = tensor<8x16xf16>
!s = tensor<8x8xf16>
!kt = tensor<16x8xf16>

// CHECK-LABEL: @heads_by_floordiv
// CHECK-SAME: (%[[Q:.*]]: tensor<?x?x6x16xf16>, %[[K:.*]]: tensor<?x?x2x16xf16>, %[[SCALE:.*]]: f32)
// CHECK-NOT: linalg
// CHECK: %[[R:.*]] = attn.attention ins(%[[Q]], %[[K]], %[[K]] : {{.*}} scale(%[[SCALE]]) -> tensor<?x?x6x16xf16>
// CHECK-NEXT: return %[[R]]
!q = tensor<?x?x6x16xf16>
!k = tensor<?x?x2x16xf16>
!scores = tensor<?x6x?x?xf32>
func.func @heads_by_floordiv(%q: !q, %k: !k, %scale: f32) -> !q {
  %zero = arith.constant 0.0 : f32
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %b = tensor.dim %q, %c0 : !q
  %i = tensor.dim %q, %c1 : !q
  %j = tensor.dim %k, %c1 : !k
  %new = tensor.empty(%b, %i, %j) : !scores
  %start = linalg.fill ins(%zero : f32) outs(%new : !scores) -> !scores
  %s = linalg.generic {iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction"],
                       indexing_maps = [affine_map<(b, h, i, j, d) -> (b, i, h, d)>,
                                        affine_map<(b, h, i, j, d) -> (b, j, h floordiv 3, d)>,
                                        affine_map<(b, h, i, j, d) -> (b, h, i, j)>]}
      ins(%q, %k : !q, !k) outs(%start : !scores) {
  ^bb0(%x: f16, %y: f16, %sum: f32):
    %wide_x = arith.extf %x : f16 to f32
    %wide_y = arith.extf %y : f16 to f32
    %scaled = arith.mulf %scale, %wide_x : f32
    %product = arith.mulf %scaled, %wide_y : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> !scores
  %p = linalg.softmax dimension(3) ins(%s : !scores) outs(%new : !scores) -> !scores
  // A size that is read from a tensor which raising removes.
  %batch = tensor.dim %p, %c0 : !scores
  %new_out = tensor.empty(%batch, %i) : !q
  %half_zero = arith.constant 0.0 : f16
  %no_out = linalg.fill ins(%half_zero : f16) outs(%new_out : !q) -> !q
  %out = linalg.generic {iterator_types = ["parallel", "parallel", "parallel", "reduction", "parallel"],
                         indexing_maps = [affine_map<(b, h, i, j, d) -> (b, h, i, j)>,
                                          affine_map<(b, h, i, j, d) -> (b, j, h floordiv 3, d)>,
                                          affine_map<(b, h, i, j, d) -> (b, i, h, d)>]}
      ins(%p, %k : !scores, !k) outs(%no_out : !q) {
  ^bb0(%x: f32, %y: f16, %sum: f16):
    %narrow = arith.truncf %x : f32 to f16
    %product = arith.mulf %narrow, %y : f16
    %next = arith.addf %sum, %product : f16
    linalg.yield %next : f16
  } -> !q
  return %out : !q
}

// CHECK-LABEL: @weights_are_returned_too
// CHECK: %[[P:.*]] = linalg.softmax
// CHECK: attn.attention
// CHECK: return {{.*}}, %[[P]]
func.func @weights_are_returned_too(%x: !x, %kt: !kt) -> (!x, !s) {
  %no_s = arith.constant dense<0.0> : !s
  %no_x = arith.constant dense<0.0> : !x
  %s = linalg.matmul ins(%x, %kt : !x, !kt) outs(%no_s : !s) -> !s
  %p = linalg.softmax dimension(1) ins(%s : !s) outs(%no_s : !s) -> !s
  %out = linalg.matmul ins(%p, %x : !s, !x) outs(%no_x : !x) -> !x
  return %out, %p : !x, !s
}

// CHECK-LABEL: @refused
// CHECK-NOT: attn.attention
func.func @refused(%x: !x, %kt: !kt, %other: !s) -> (!x, !x, !x, !x, !x, !x, !x, !x) {
  %no_s = arith.constant dense<0.0> : !s
  %no_x = arith.constant dense<0.0> : !x
  %no_rows = arith.constant dense<0.0> : tensor<8xf16>
  %s = linalg.matmul ins(%x, %kt : !x, !kt) outs(%no_s : !s) -> !s
  %p = linalg.softmax dimension(1) ins(%s : !s) outs(%no_s : !s) -> !s

  // Products with no softmax get no remark.
  %plain = linalg.matmul ins(%s, %x : !s, !x) outs(%no_x : !x) -> !x

  %dropped = arith.mulf %p, %other : !s
  // expected-remark @below {{not raised to attention: the softmax is changed before it meets the values}}
  %a = linalg.matmul ins(%dropped, %x : !s, !x) outs(%no_x : !x) -> !x

  %down = linalg.softmax dimension(0) ins(%s : !s) outs(%no_s : !s) -> !s
  // expected-remark @below {{the softmax does not run along the dimension that the second product reduces}}
  %b = linalg.matmul ins(%down, %x : !s, !x) outs(%no_x : !x) -> !x

  // expected-remark @below {{the second product does not start from zero}}
  %c = linalg.matmul ins(%p, %x : !s, !x) outs(%x : !x) -> !x

  %given = linalg.softmax dimension(1) ins(%other : !s) outs(%no_s : !s) -> !s
  // expected-remark @below {{the scores do not come from a product of queries and keys}}
  %d = linalg.matmul ins(%given, %x : !s, !x) outs(%no_x : !x) -> !x

  %powers = math.exp %s : !s
  // expected-remark @below {{the weights are not divided by their sum before they meet the values}}
  %e = linalg.matmul ins(%powers, %x : !s, !x) outs(%no_x : !x) -> !x

  %others = math.exp %other : !s
  %sums = linalg.reduce { arith.addf } ins(%others : !s) outs(%no_rows : tensor<8xf16>) dimensions = [1]
  %divisors = linalg.broadcast ins(%sums : tensor<8xf16>) outs(%no_s : !s) dimensions = [1]
  %ratios = arith.divf %powers, %divisors : !s
  // expected-remark @below {{the exponentials are not divided by their own sum}}
  %f = linalg.matmul ins(%ratios, %x : !s, !x) outs(%no_x : !x) -> !x

  // Quantised scores are not the product to rounding.
  %narrow = arith.truncf %s : !s to tensor<8x8xf8E4M3FN>
  %coarse = arith.extf %narrow : tensor<8x8xf8E4M3FN> to !s
  %rough = linalg.softmax dimension(1) ins(%coarse : !s) outs(%no_s : !s) -> !s
  // expected-remark @below {{the scores do not come from a product of queries and keys}}
  %g = linalg.matmul ins(%rough, %x : !s, !x) outs(%no_x : !x) -> !x
  return %plain, %a, %b, %c, %d, %e, %f, %g : !x, !x, !x, !x, !x, !x, !x, !x
}

// CHECK-LABEL: @dynamic_head_size
// CHECK-NOT: attn.attention
func.func @dynamic_head_size(%q: tensor<8x?xf16>, %kt: tensor<?x8xf16>, %v: !x) -> !x {
  %no_s = arith.constant dense<0.0> : !s
  %no_x = arith.constant dense<0.0> : !x
  %s = linalg.matmul ins(%q, %kt : tensor<8x?xf16>, tensor<?x8xf16>) outs(%no_s : !s) -> !s
  %p = linalg.softmax dimension(1) ins(%s : !s) outs(%no_s : !s) -> !s
  // expected-remark @below {{not raised to attention: a head size is dynamic}}
  %out = linalg.matmul ins(%p, %v : !s, !x) outs(%no_x : !x) -> !x
  return %out : !x
}
