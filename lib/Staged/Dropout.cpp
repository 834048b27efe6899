//===- Dropout.cpp - Which weights dropout keeps --------------------------===//
//
// SplitMix64 turns the seed, the batch entry and the head into a secret. Seven
// rounds of Philox 2x32 (Salmon et al., 2011) then encrypt the counter (query,
// key position). A round is two instructions. The 64 bits that come out decide
// the weights of four queries, all of which one thread of a key sweep holds.
//
//===----------------------------------------------------------------------===//

#include "attn/Staged/Dropout.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::attn::staged {

static Expr shiftRight(const Expr &x, int64_t bits) {
  return arith::ShRUIOp::create(builder(), x.value(), Expr(bits).as(x.type()));
}

/// Output number `position` of the generator that starts from `state`.
static Expr splitMix(const Expr &state, const Expr &position) {
  Type wide = builder().getI64Type();
  Expr x = state + (Expr(position.as(wide)) + 1) * 0x9E3779B97F4A7C15;
  x = (x ^ shiftRight(x, 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ shiftRight(x, 27)) * 0x94D049BB133111EB;
  return x ^ shiftRight(x, 31);
}

Dropout::Dropout(const Expr &chance, const Expr &seed, const Expr &batch)
    : stream(splitMix(splitMix(seed, 0), batch)) {
  threshold = (chance * 0x1p16 + 0.5).cast(builder().getI32Type());
}

Expr Dropout::keeps(const Expr &head, const Expr &query,
                    const Expr &key) const {
  Expr member = query / kSpacing % kMembers;
  return keeps(head, query - member * kSpacing, member, key);
}

Expr Dropout::keeps(const Expr &head, const Expr &firstQuery,
                    const Expr &member, const Expr &key) const {
  constexpr int kRounds = 7;
  constexpr int64_t kMultiplier = 0xD256D193;
  constexpr auto kKeyStep = int32_t(0x9E3779B9);
  Type word = builder().getI32Type(), wide = builder().getI64Type();
  Expr secret = splitMix(stream, head), roundKey = secret.cast(word);
  Expr left = firstQuery.as(word);
  Expr right = Expr(key.as(word)) ^ shiftRight(secret, 32).cast(word);
  for (int round = 0; round < kRounds; ++round) {
    Expr product = Expr(arith::ExtUIOp::create(builder(), wide, left.value())) *
                   kMultiplier;
    left = shiftRight(product, 32).cast(word) ^ roundKey ^ right;
    right = product.cast(word);
    roundKey = roundKey + kKeyStep;
  }
  Expr both = select(member < 2, left, right);
  return select(member % 2 == 0, shiftRight(both, 16), both & 0xFFFF) >=
         threshold;
}

Expr Dropout::gain(const Expr &chance) {
  return select(chance < 1.0, 1.0 / (1.0 - chance), 0.0);
}

} // namespace mlir::attn::staged
