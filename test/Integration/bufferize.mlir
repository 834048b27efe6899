// RUN: fa-opt %s --one-shot-bufferize="bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map" \
// RUN:   | FileCheck %s

!t = tensor<?x?x2x64xf16>
!lse = tensor<?x2x?xf32>

// CHECK-LABEL: @in_place
// CHECK-SAME: (%[[Q:.*]]: memref<?x?x2x64xf16>, %[[OUT:.*]]: memref<?x?x2x64xf16>, %[[LSE:.*]]: memref<?x2x?xf32>, %[[BIAS:.*]]: memref<2xf32>,
// CHECK-NEXT: attn.attention ins(%[[Q]], %[[Q]], %[[Q]] : {{.*}}) outs(%[[OUT]], %[[LSE]] :
// CHECK: memref.load %[[BIAS]]
// CHECK: } attributes {causal, model.layer = 3 : i64}{{$}}
// CHECK-NEXT: return %[[OUT]], %[[LSE]]
func.func @in_place(%q: !t, %out: !t, %lse: !lse, %bias: tensor<2xf32>, %scale: f32) -> (!t, !lse) {
  %r:2 = attn.attention ins(%q, %q, %q : !t, !t, !t) outs(%out, %lse : !t, !lse) scale(%scale)
      score {
      ^bb0(%s: f32, %batch: i32, %head: i32, %query: i32, %key: i32):
        %h = arith.index_cast %head : i32 to index
        %b = tensor.extract %bias[%h] : tensor<2xf32>
        %sum = arith.addf %s, %b : f32
        attn.yield %sum : f32
      } attributes {causal, model.layer = 3} -> !t, !lse
  return %r#0, %r#1 : !t, !lse
}

// An output may not share memory with an input, and needs no copy of its own.
// CHECK-LABEL: @output_is_an_input
// CHECK: %[[NEW:.*]] = memref.alloc
// CHECK-NEXT: attn.attention {{.*}} outs(%[[NEW]] :
func.func @output_is_an_input(%q: !t, %scale: f32) -> !t {
  %r = attn.attention ins(%q, %q, %q : !t, !t, !t) outs(%q : !t) scale(%scale) -> !t
  return %r : !t
}

// CHECK-LABEL: @output_is_read_by_a_region
// CHECK: %[[NEW:.*]] = memref.alloc
// CHECK-NEXT: attn.attention {{.*}} outs(%[[NEW]] :
func.func @output_is_read_by_a_region(%q: !t, %out: !t, %scale: f32) -> !t {
  %r = attn.attention ins(%q, %q, %q : !t, !t, !t) outs(%out : !t) scale(%scale)
      score {
      ^bb0(%s: f32, %batch: i32, %head: i32, %query: i32, %key: i32):
        %k = arith.index_cast %key : i32 to index
        %b = tensor.extract %out[%k, %k, %k, %k] : !t
        %wide = arith.extf %b : f16 to f32
        attn.yield %wide : f32
      } -> !t
  return %r : !t
}

// Packed rows outside every sequence keep what they held.
!packed = tensor<?x2x64xf16>
// CHECK-LABEL: @packed
// CHECK: %[[NEW:.*]] = memref.alloc
// CHECK-NEXT: memref.copy %arg0, %[[NEW]]
// CHECK-NEXT: attn.attention {{.*}} outs(%[[NEW]] :
func.func @packed(%q: !packed, %offsets: tensor<?xi32>, %scale: f32) -> !packed {
  %r = attn.attention ins(%q, %q, %q : !packed, !packed, !packed) outs(%q : !packed) scale(%scale)
      cu_seqlens_q(%offsets : tensor<?xi32>) cu_seqlens_k(%offsets : tensor<?xi32>) -> !packed
  return %r : !packed
}
