//===- Match.cpp - Recognise attention in a term --------------------------===//

#include "Match.h"
#include "Softmax.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::attn::raising {

using Kind = Term::Kind;

/// How many steps are searched for a mask, or for the parts of a constant.
constexpr int kDeepest = 5;

namespace {
/// A sum of products.
struct Contraction : Reduction {
  Term *factors[2];
};

/// A step that keeps `score` if `visible` holds, and otherwise hides it.
struct Hiding {
  Condition visible;
  Term *score;
  bool isFinite;
};

/// A step that multiplies the operand `side` by a positive constant.
struct Scaling {
  unsigned side;
  double factor;
};

class Matcher {
public:
  Matcher(Terms &terms, std::string &reason) : terms(terms), reason(reason) {}
  FailureOr<Match> run(Term *result);

private:
  LogicalResult refuse(StringRef why) {
    reason = why;
    return failure();
  }
  bool hasKeys(Term *term) { return overlap(terms.axesOf(term), match.keys); }
  bool isUniform(Term *term) { return terms.axesOf(term).empty(); }
  bool hasProduct(Term *term) {
    return terms.partsOf(term).contains(match.product);
  }

  std::optional<Contraction> asContraction(Term *term);
  Term *findSource(Term *factor, bool mayScale);
  LogicalResult findProduct();
  std::optional<double> asPositiveConstant(Term *term, int depth = 0);
  std::optional<Scaling> asScaling(Term *term);
  std::optional<Hiding> asChoice(Term *choice, Type type, double factor);
  std::optional<Hiding> asHiding(Term *closed, Type type, double factor = 1,
                                 int depth = 0);
  Term *peelMasks();
  LogicalResult addZeroedKeys(const Softmax &softmax);
  void absorbScale();
  bool absorbLateFactors(Term *unfilled);

  Terms &terms;
  std::string &reason;
  Match match{};
};
} // namespace

std::optional<Contraction> Matcher::asContraction(Term *term) {
  std::optional<Reduction> sum = terms.asReduction(term);
  if (!sum || !isa<arith::AddFOp>(sum->combiner))
    return std::nullopt;
  Term *product = terms.open(sum->body);
  if (!product->is<arith::MulFOp>())
    return std::nullopt;
  return Contraction{*sum, {product->operands[0], product->operands[1]}};
}

/// The earliest tensor of which `factor` is a moved, widened or scaled element.
Term *Matcher::findSource(Term *factor, bool mayScale) {
  Term *source = nullptr;
  SmallVector<Term *> multipliers, divisors;
  while (factor) {
    if (factor->kind == Kind::Element) {
      if (!isa<FloatType>(factor->type) || digitsOf(factor->indices).empty())
        break;
      source = factor;
      match.multipliers.append(std::exchange(multipliers, {}));
      match.divisors.append(std::exchange(divisors, {}));
      factor = terms.step(factor);
      continue;
    }
    if (factor->is<arith::ExtFOp>()) {
      factor = factor->operands[0];
      continue;
    }
    if (!mayScale || !factor->is<arith::MulFOp, arith::DivFOp>())
      break;
    bool multiplies = factor->is<arith::MulFOp>();
    unsigned scale = multiplies && isUniform(factor->operands[0]) ? 0 : 1;
    if (!isUniform(factor->operands[scale]))
      break;
    (multiplies ? multipliers : divisors).push_back(factor->operands[scale]);
    factor = factor->operands[1 - scale];
  }
  return source;
}

LogicalResult Matcher::findProduct() {
  for (Term *part : terms.partsOf(match.score)) {
    std::optional<Contraction> found =
        hasKeys(part) ? asContraction(part) : std::nullopt;
    if (!found || found->variable.empty())
      continue;
    Match before = match;
    match.query = findSource(found->factors[0], /*mayScale=*/true);
    match.key = findSource(found->factors[1], /*mayScale=*/true);
    auto isKey = [&](Term *source) {
      return overlap(digitsOf(source->indices), match.keys);
    };
    if (!match.query || !match.key || isKey(match.query) == isKey(match.key)) {
      match = before;
      continue;
    }
    if (isKey(match.query))
      std::swap(match.query, match.key);
    match.depth = found->variable;
    match.product = part;
    if (terms.numberOf(found->initial) != 0) {
      // A bias that the product accumulates onto.
      match.product = terms.add(*part);
      part->next = terms.add({.kind = Kind::Apply,
                              .type = part->type,
                              .op = found->combiner,
                              .operands = {match.product, found->initial}});
    }
    return success();
  }
  reason = "the scores do not come from a product of queries and keys by "
           "elementwise ops";
  for (Term *part : terms.partsOf(match.score))
    if (Operation *op = part->value ? part->value.getDefiningOp() : nullptr;
        op && hasKeys(part) && !op->hasTrait<OpTrait::ConstantLike>()) {
      reason += ", but from " + op->getName().getStringRef().str();
      break;
    }
  return failure();
}

/// Whether `fill` is the lowest number of `type` or near it, as in
/// Transformers, or as huge as JAX's are. Beside any score that is not itself
/// that extreme, its weight is exactly 0.
static bool isNegligible(double fill, Type type) {
  // A fill may be a little above the type's lowest number.
  constexpr double kNear = 0.99;
  // Far beyond any product of f16 queries and keys, which -1e9 is not.
  constexpr double kHuge = 1e20;
  if (type.isF64())
    return false;
  const auto &semantics = cast<FloatType>(type).getFloatSemantics();
  double largest = APFloat::getLargest(semantics).convertToDouble();
  return fill <= -kNear * std::min(largest, kHuge);
}

/// The softmax scale tends to be spelt as one over a square root.
std::optional<double> Matcher::asPositiveConstant(Term *term, int depth) {
  term = terms.open(term);
  if (std::optional<double> number = terms.numberOf(term))
    return *number > 0 && std::isfinite(*number) ? number : std::nullopt;
  if (depth == kDeepest ||
      !term->is<math::SqrtOp, math::RsqrtOp, arith::SIToFPOp,
                arith::DivFOp>() ||
      term->operands[0]->type.isInteger(1))
    return std::nullopt;
  std::optional<double> first =
      asPositiveConstant(term->operands[0], depth + 1);
  if (!first || term->is<arith::SIToFPOp>())
    return first;
  if (!term->is<arith::DivFOp>())
    return std::pow(*first, term->is<math::SqrtOp>() ? 0.5 : -0.5);
  std::optional<double> second =
      asPositiveConstant(term->operands[1], depth + 1);
  return second ? std::optional(*first / *second) : std::nullopt;
}

std::optional<Scaling> Matcher::asScaling(Term *term) {
  bool divides = term->is<arith::DivFOp>();
  if (!divides && !term->is<arith::MulFOp>())
    return std::nullopt;
  if (std::optional<double> right = asPositiveConstant(term->operands[1]))
    return Scaling{0, divides ? 1 / *right : *right};
  if (std::optional<double> left = asPositiveConstant(term->operands[0]);
      left && !divides)
    return Scaling{1, *left};
  return std::nullopt;
}

/// The result of `choice` is added up in `type`, and then scaled by `factor`.
std::optional<Hiding> Matcher::asChoice(Term *choice, Type type,
                                        double factor) {
  // The exponential of half of this is 0 in f32.
  constexpr double kVanishing = -256;
  if (hasProduct(choice->operands[0]))
    return std::nullopt;
  for (unsigned hidden : {1, 2}) {
    double fill = terms.numberOf(choice->operands[hidden]).value_or(0);
    bool isFinite = fill != kMinusInfinity;
    if (!isFinite || ((isNegligible(fill, type) ||
                       isNegligible(fill, match.product->type)) &&
                      factor <= 1 && fill * factor <= kVanishing))
      return Hiding{{choice->operands[0], hidden == 2},
                    choice->operands[3 - hidden],
                    isFinite};
  }
  return std::nullopt;
}

/// A hidden score stays hidden when it is scaled, or a bias is added to it.
std::optional<Hiding> Matcher::asHiding(Term *closed, Type type, double factor,
                                        int depth) {
  Term *score = terms.open(closed);
  auto within = [&](unsigned side, Type inner, double scale) {
    std::optional<Hiding> found =
        asHiding(score->operands[side], inner, factor * scale, depth + 1);
    if (found && score->is<arith::AddFOp>() &&
        terms.numberOf(found->score) == 0)
      found->score = score->operands[1 - side];
    else if (found)
      found->score = terms.withOperand(score, side, found->score);
    return found;
  };
  std::optional<Hiding> found;
  if (score->is<arith::SelectOp>()) {
    found = asChoice(score, type, factor);
  } else if (depth == kDeepest) {
    return std::nullopt;
  } else if (std::optional<Scaling> scaling = asScaling(score)) {
    found = within(scaling->side, terms.operand(score, scaling->side)->type,
                   scaling->factor);
  } else if (score->is<arith::AddFOp, arith::SubFOp>()) {
    found = within(0, type, 1);
    // Minus infinity comes first, as nothing is peeled after a finite fill.
    if (score->is<arith::AddFOp>() && (!found || found->isFinite))
      if (std::optional<Hiding> other = within(1, type, 1))
        found = other;
  }
  if (found)
    found->score = terms.reopen(closed, found->score);
  return found;
}

/// Moves the score's last steps to the mask, if they give minus infinity. From
/// the first finite fill on they are only noted. Returns what they all start
/// from.
Term *Matcher::peelMasks() {
  auto openScore = [&](Term *term) {
    match.score = terms.open(term);
    while (term != match.score) {
      if (term->is<arith::TruncFOp>())
        match.roundings.push_back(term->type);
      term = term->op ? term->operands[0] : terms.step(term);
    }
    return term;
  };
  Term *rest = openScore(match.score);
  while (std::optional<Hiding> step = asHiding(rest, rest->type)) {
    if (step->isFinite || !match.fillTests.empty()) {
      match.fillTests.push_back(step->visible);
      addCondition(terms, step->visible, match.filled);
      rest = terms.open(step->score);
    } else {
      addCondition(terms, step->visible, match.mask);
      rest = openScore(step->score);
    }
  }
  return rest;
}

/// Keys that are left out of both the weights and their sum are masked.
LogicalResult Matcher::addZeroedKeys(const Softmax &softmax) {
  for (Condition condition :
       llvm::concat<const Condition>(softmax.kept, softmax.summed)) {
    if (isAmong(terms, condition, match.mask))
      continue;
    if (!isAmong(terms, condition, softmax.kept) ||
        !isAmong(terms, condition, softmax.summed))
      return refuse(kChangedSoftmax);
    if (hasProduct(condition.term))
      return refuse("weights are set to zero by a test of their scores");
    match.mask.push_back(condition);
  }
  return success();
}

/// Moves the first steps from the product to the scale and the softcap.
void Matcher::absorbScale() {
  SetVector<Term *> parts = terms.partsOf(match.score);
  // The one term that uses `used`, and its other operand.
  auto findUser = [&](Term *used) -> std::pair<Term *, Term *> {
    SmallVector<std::pair<Term *, Term *>> uses;
    for (Term *part : parts)
      for (unsigned number : llvm::seq(part->operands.size()))
        if (terms.operand(part, number) == used)
          uses.emplace_back(part, number ? part->operands.front()
                                         : part->operands.back());
    return uses.size() == 1 ? uses.front() : std::pair<Term *, Term *>();
  };
  while (true) {
    auto [user, other] = findUser(match.product);
    if (!user)
      return;
    if (user->is<math::TanhOp>()) {
      auto [capped, cap] = findUser(user);
      if (!capped || !capped->is<arith::MulFOp>() ||
          !(terms.numberOf(cap) > 0) ||
          !std::isnormal(float(*terms.numberOf(cap))))
        return;
      match.softcap = terms.numberOf(cap);
      match.multipliers.push_back(cap);
      match.product = capped;
      return;
    }
    bool divides = user->is<arith::DivFOp>() && other == user->operands[1];
    if ((!divides && !user->is<arith::MulFOp>()) || !isUniform(other))
      return;
    (divides ? match.divisors : match.multipliers).push_back(other);
    match.product = user;
  }
}

/// Whether the score of a key that is not filled is the product, but for
/// constant factors that come after the mask.
bool Matcher::absorbLateFactors(Term *unfilled) {
  while (unfilled != match.product) {
    std::optional<Scaling> scaling = asScaling(unfilled);
    if (!scaling || match.softcap)
      return false;
    (unfilled->is<arith::DivFOp>() ? match.lateDivisors : match.lateMultipliers)
        .push_back(unfilled->operands[1 - scaling->side]);
    unfilled = terms.operand(unfilled, scaling->side);
  }
  return true;
}

FailureOr<Match> Matcher::run(Term *result) {
  // The sum of the exponentials may divide the second product instead.
  auto [dividend, total] = asQuotient(terms, terms.open(result));
  std::optional<Contraction> second =
      asContraction(total ? dividend : terms.open(result));
  if (!second)
    return refuse("");
  auto isWeight = [&, isLate = total != nullptr](Term *factor) {
    return isLate ? findPower(terms, factor) != nullptr
                  : resemblesSoftmax(terms, factor);
  };
  auto [weight, value] = second->factors;
  if (!isWeight(weight))
    std::swap(weight, value);
  if (!isWeight(weight))
    return refuse("");
  match.keys = second->variable;
  if (match.keys.empty())
    return refuse("there is only one key");
  if (terms.numberOf(second->initial) != 0)
    return refuse("the second product does not start from zero");
  FailureOr<Softmax> softmax =
      matchSoftmax(terms, weight, total, match.keys, reason);
  if (failed(softmax))
    return failure();
  match.score = softmax->score;
  match.sink = softmax->sink;
  if (failed(findProduct()))
    return failure();
  match.value = findSource(value, /*mayScale=*/false);
  if (!match.value)
    return refuse("the values are not the elements of a tensor");
  for (Term *element : {match.query, match.key, match.value, result})
    if (cast<RankedTensorType>(element->value.getType()).getEncoding())
      return refuse("a tensor has an encoding");
  if (match.query->type.isF64())
    return refuse("the queries are f64, but scales and scores are f32");
  Term *unfilled = peelMasks();
  if (failed(addZeroedKeys(*softmax)))
    return failure();
  absorbScale();
  // A bias could make a key that is not filled as low as those that are.
  if (!absorbLateFactors(unfilled))
    match.filled.clear();
  return match;
}

FailureOr<Match> matchAttention(Terms &terms, Term *result,
                                std::string &reason) {
  return Matcher(terms, reason).run(result);
}

} // namespace mlir::attn::raising
