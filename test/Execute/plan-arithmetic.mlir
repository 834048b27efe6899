// The runtime computes what the host function says, wrapping as i32 does.
//
// RUN: %execute %s
//
// PY: wrap = lambda x: (x + 2**31) % 2**32 - 2**31
// PY: u = lambda x: x % 2**32
// PY: quotient = lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
// PY: operations = dict(
// PY:     addi=lambda a, b: a + b, subi=lambda a, b: a - b, muli=lambda a, b: a * b,
// PY:     divsi=quotient, remsi=lambda a, b: a - b * quotient(a, b),
// PY:     floordivsi=lambda a, b: a // b, ceildivsi=lambda a, b: -(-a // b),
// PY:     divui=lambda a, b: u(a) // u(b), remui=lambda a, b: u(a) % u(b),
// PY:     ceildivui=lambda a, b: -(-u(a) // u(b)), minsi=min, maxsi=max,
// PY:     minui=lambda a, b: min(u(a), u(b)), maxui=lambda a, b: max(u(a), u(b)),
// PY:     andi=lambda a, b: a & b, ori=lambda a, b: a | b, xori=lambda a, b: a ^ b,
// PY:     shli=lambda a, b: a << b, shrsi=lambda a, b: a >> b, shrui=lambda a, b: u(a) >> b)
// PY: tests = dict(eq=lambda a, b: a == b, ne=lambda a, b: a != b)
// PY: for name, holds in dict(lt=int.__lt__, le=int.__le__, gt=int.__gt__, ge=int.__ge__).items():
// PY:   tests |= {"s" + name: holds, "u" + name: lambda a, b, holds=holds: holds(u(a), u(b))}
// PY: for (name, operation), (predicate, test) in zip(operations.items(), 2 * list(tests.items())):
// PY:   for kernel in kernels("sm_90a", replace={"addi": name, "cmpi eq": f"cmpi {predicate}"}):
// PY:     for a in (-2**31, -7, 0, 3, 2**31 - 1):
// PY:       for b in (1, 3, 31) if name.startswith("sh") else (-7, -2, 3, 2**31 - 1):
// PY:         out = blank(3, dtype=np.int64)
// PY:         kernel(a, b, out)
// PY:         check(out, [wrap(operation(a, b)), u(operation(a, b)), -test(a, b)])

attn.kernel @record(%out: memref<3xi64>, %at: index, %value: i64) {
  %warp = attn.role "warp" warps = 1
  attn.on %warp {
    %elected = attn.elect
    scf.if %elected {
      memref.store %value, %out[%at] : memref<3xi64>
    }
  }
}

func.func @main(%a: i32, %b: i32, %out: memref<3xi64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %result = arith.addi %a, %b : i32
  %signed = arith.extsi %result : i32 to i64
  %unsigned = arith.extui %result : i32 to i64
  %holds = arith.cmpi eq, %a, %b : i32
  %flag = arith.extsi %holds : i1 to i64
  attn.launch @record(%out, %c0, %signed) grid(%c1) : memref<3xi64>, index, i64
  attn.launch @record(%out, %c1, %unsigned) grid(%c1) : memref<3xi64>, index, i64
  attn.launch @record(%out, %c2, %flag) grid(%c1) : memref<3xi64>, index, i64
  return
}
