// RUN: fa-opt %s --allow-unregistered-dialect --attn-raise --verify-diagnostics | FileCheck %s

!q = !torch.vtensor<[?,4,?,64],bf16>
!k = !torch.vtensor<[?,2,?,64],bf16>
!mask = !torch.vtensor<[?,1,1,?],i1>

// CHECK-LABEL: @grouped
// CHECK: %[[Q:.*]] = "torch_c.to_builtin_tensor"(%arg0) : {{.*}} -> tensor<?x4x?x64xbf16>
// CHECK: %[[SCALE:.*]] = arith.constant 1.250000e-01 : f32
// CHECK: %[[R:.*]] = attn.attention ins(%[[Q]], {{.*}} scale(%[[SCALE]]) attributes {causal, heads_first, top_left}
// CHECK: "torch_c.from_builtin_tensor"(%[[R]])

// CHECK: "torch_c.to_f64"(%arg3)
// CHECK: attn.attention {{.*}} mask {
// CHECK: tensor.extract {{.*}} : tensor<?x1x1x?xi1>
// CHECK: } attributes {heads_first}
// CHECK-NOT: scaled_dot_product_attention
func.func @grouped(%q: !q, %k: !k, %mask: !mask, %scale: !torch.float) -> !q {
  %none = "torch.constant.none"() : () -> !torch.none
  %zero = "torch.constant.float"() <{value = 0.0 : f64}> : () -> !torch.float
  %true = "torch.constant.bool"() <{value = true}> : () -> !torch.bool
  %false = "torch.constant.bool"() {value = false} : () -> !torch.bool
  %a = "torch.aten.scaled_dot_product_attention"(%q, %k, %k, %none, %zero, %true, %none, %true)
      : (!q, !k, !k, !torch.none, !torch.float, !torch.bool, !torch.none, !torch.bool) -> !q
  %b = "torch.aten.scaled_dot_product_attention"(%a, %k, %k, %mask, %zero, %false, %scale, %true)
      : (!q, !k, !k, !mask, !torch.float, !torch.bool, !torch.float, !torch.bool) -> !q
  return %b : !q
}

!heads = !torch.vtensor<[?,?,?,64],bf16>
!depth = !torch.vtensor<[?,4,?,?],bf16>
!flat = !torch.vtensor<[8,64],bf16>
!one = !torch.vtensor<[1,4,8,64],bf16>
!two = !torch.vtensor<[2,4,8,64],bf16>
!any = !torch.vtensor

// CHECK-LABEL: @refused
// CHECK-NOT: attn.attention
// CHECK-NOT: torch_c
func.func @refused(%q: !q, %k: !k, %heads: !heads, %depth: !depth, %flat: !flat, %one: !one,
                   %two: !two, %any: !any, %maybe: !torch.bool) {
  %none = "torch.constant.none"() : () -> !torch.none
  %zero = "torch.constant.float"() <{value = 0.0 : f64}> : () -> !torch.float
  %tenth = "torch.constant.float"() <{value = 0.1 : f64}> : () -> !torch.float
  %false = "torch.constant.bool"() <{value = false}> : () -> !torch.bool
  // expected-remark @below {{not raised to attention: dropout_p is not the constant 0}}
  "torch.aten.scaled_dot_product_attention"(%q, %q, %q, %none, %tenth, %false, %none)
      : (!q, !q, !q, !torch.none, !torch.float, !torch.bool, !torch.none) -> !q
  // expected-remark @below {{not raised to attention: is_causal is not a constant}}
  "torch.aten.scaled_dot_product_attention"(%q, %q, %q, %none, %zero, %maybe, %none)
      : (!q, !q, !q, !torch.none, !torch.float, !torch.bool, !torch.none) -> !q
  // expected-remark @below {{not raised to attention: the scale is neither None nor a float}}
  "torch.aten.scaled_dot_product_attention"(%q, %q, %q, %none, %zero, %false, %maybe)
      : (!q, !q, !q, !torch.none, !torch.float, !torch.bool, !torch.bool) -> !q
  // expected-remark @below {{not raised to attention: the head counts do not fit together}}
  "torch.aten.scaled_dot_product_attention"(%q, %k, %k, %none, %zero, %false, %none)
      : (!q, !k, !k, !torch.none, !torch.float, !torch.bool, !torch.none) -> !q
  // expected-remark @below {{not raised to attention: a head count is dynamic}}
  "torch.aten.scaled_dot_product_attention"(%heads, %heads, %heads, %none, %zero, %false, %none)
      : (!heads, !heads, !heads, !torch.none, !torch.float, !torch.bool, !torch.none) -> !heads
  // expected-remark @below {{not raised to attention: a head size is dynamic}}
  "torch.aten.scaled_dot_product_attention"(%depth, %depth, %depth, %none, %zero, %false, %none)
      : (!depth, !depth, !depth, !torch.none, !torch.float, !torch.bool, !torch.none) -> !depth
  // expected-remark @below {{not raised to attention: query, key and value are not all of rank 3 or all of rank 4}}
  "torch.aten.scaled_dot_product_attention"(%flat, %flat, %flat, %none, %zero, %false, %none)
      : (!flat, !flat, !flat, !torch.none, !torch.float, !torch.bool, !torch.none) -> !flat
  // expected-remark @below {{not raised to attention: the batch is broadcast}}
  "torch.aten.scaled_dot_product_attention"(%two, %one, %one, %none, %zero, %false, %none)
      : (!two, !one, !one, !torch.none, !torch.float, !torch.bool, !torch.none) -> !two
  // expected-remark @below {{not raised to attention: the mask does not broadcast to the scores}}
  "torch.aten.scaled_dot_product_attention"(%two, %two, %two, %flat, %zero, %false, %none)
      : (!two, !two, !two, !flat, !torch.float, !torch.bool, !torch.none) -> !two
  // expected-remark @below {{not raised to attention: the mask is not a !torch.vtensor of known rank}}
  "torch.aten.scaled_dot_product_attention"(%q, %q, %q, %any, %zero, %false, %none)
      : (!q, !q, !q, !any, !torch.float, !torch.bool, !torch.none) -> !q
  // expected-remark @below {{not raised to attention: a tensor is not a !torch.vtensor of known rank}}
  "torch.aten.scaled_dot_product_attention"(%any, %any, %any, %none, %zero, %false, %none)
      : (!any, !any, !any, !torch.none, !torch.float, !torch.bool, !torch.none) -> !any
  // expected-remark @below {{not raised to attention: it has neither 7 nor 8 operands}}
  "torch.aten.scaled_dot_product_attention"(%q) : (!q) -> !q
  return
}
