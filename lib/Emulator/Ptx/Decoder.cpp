//===- Decoder.cpp - Reads an instruction's modifiers and operands --------===//

#include "Ptx/Decoder.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSwitch.h"

namespace attn::emulator {

void Decoder::decode() {
  if (statement.guard)
    instruction.guard = use(*statement.guard, predicateType);
  DecodeFunction function = findDecodeFunction(name());
  if (!function)
    refuse();
  instruction.run = function(*this);
  if (!statement.modifiers.empty())
    unsupported("the emulator does not know '.{}' in the instruction '{}'",
                excerpt(statement.modifiers.front()),
                excerpt(statement.opcode));
  if (!done())
    invalid("'{}' takes {} operands, but has {}", excerpt(statement.opcode),
            next, statement.operands.size());
}

void Decoder::refuse() const {
  unsupported("the emulator does not know the instruction '{}'",
              excerpt(statement.opcode));
}

void Decoder::requireTarget(Names prefixes) const {
  if (llvm::none_of(prefixes, [&](StringRef prefix) {
        return StringRef(module.target).starts_with(prefix);
      }))
    invalid("'{}' does not exist on {}", name(), excerpt(module.target));
}

//===----------------------------------------------------------------------===//
// Modifiers
//===----------------------------------------------------------------------===//

bool Decoder::has(StringRef modifier) const {
  return llvm::is_contained(statement.modifiers, modifier);
}

bool Decoder::take(StringRef modifier) {
  return takeAny({modifier}).has_value();
}

std::optional<unsigned> Decoder::takeAny(Names names) {
  for (StringRef &modifier : statement.modifiers)
    if (const auto *found = llvm::find(names, modifier); found != names.end()) {
      statement.modifiers.erase(&modifier);
      return found - names.begin();
    }
  return std::nullopt;
}

unsigned Decoder::takeOne(Names names) {
  if (std::optional<unsigned> index = takeAny(names))
    return *index;
  refuse();
}

void Decoder::require(Names names) {
  for (StringRef modifier : names)
    takeOne({modifier});
}

void Decoder::ignore(Names names) {
  for (StringRef modifier : names)
    take(modifier);
}

std::optional<StringRef> Decoder::takePrefixed(StringRef prefix) {
  for (StringRef &modifier : statement.modifiers)
    if (StringRef rest = modifier; rest.consume_front(prefix)) {
      statement.modifiers.erase(&modifier);
      return rest;
    }
  return std::nullopt;
}

std::optional<Type> Decoder::peekType() const {
  for (StringRef modifier : statement.modifiers)
    if (std::optional<Type> type = Type::named(modifier))
      return type;
  return std::nullopt;
}

Type Decoder::takeType() {
  for (StringRef &modifier : statement.modifiers)
    if (std::optional<Type> type = Type::named(modifier)) {
      statement.modifiers.erase(&modifier);
      return *type;
    }
  refuse();
}

std::optional<Space> Decoder::takeSpace() {
  static constexpr std::array spaces = {
      Space::Global, Space::Global,        Space::Shared,
      Space::Shared, Space::SharedCluster, Space::Local,
      Space::Param,  Space::Param,         Space::Param};
  if (auto index = takeAny({"global", "const", "shared", "shared::cta",
                            "shared::cluster", "local", "param", "param::entry",
                            "param::func"}))
    return spaces[*index];
  return std::nullopt;
}

std::optional<Rounding> Decoder::takeRounding() {
  if (auto index = takeAny({"rn", "rz", "rm", "rp", "rna"}))
    return static_cast<Rounding>(*index);
  return std::nullopt;
}

unsigned Decoder::takeVectorLength() {
  std::optional<unsigned> index = takeAny({"v2", "v4", "v8"});
  return index ? 2U << *index : 1;
}

bool Decoder::takeCacheHints() {
  bool hasPolicy = take("L2::cache_hint");
  ignore({"ca", "cg", "cs", "lu", "cv", "wb", "wt", "L2::64B", "L2::128B",
          "L2::256B", "L1::no_allocate"});
  takePrefixed("L1::evict_");
  takePrefixed("L2::evict_");
  return hasPolicy;
}

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

const Operand &Decoder::peek() const {
  if (done())
    invalid("'{}' needs more than {} operands", excerpt(statement.opcode),
            next);
  return statement.operands[next];
}

const Operand &Decoder::takeOperand() {
  const Operand &operand = peek();
  ++next;
  return operand;
}

std::optional<Type> Decoder::registerType(const Operand &operand) {
  Symbol *symbol = operand.name.empty() ? nullptr : scopes.find(operand.name);
  if (!symbol || symbol->kind != Symbol::Kind::Register)
    return std::nullopt;
  return symbol->type;
}

Value Decoder::append(Type type, ArrayRef<uint32_t> slots, bool written) {
  Value value{uint16_t(instruction.slots.size()), uint8_t(slots.size()), false,
              type};
  for (uint32_t slot : slots)
    instruction.slots.push_back({slot, written});
  return value;
}

Value Decoder::bindRegister(const Operand &operand, Symbol &reg, Type type,
                            bool written) {
  if (!operand.component.empty())
    unsupported("selecting part of a register ('.{}') is not supported",
                excerpt(operand.component));
  bool mayBeWider = name() == "ld" || name() == "ldu" || name() == "st" ||
                    name() == "cvt" || type.bytes == 1;
  bool fits =
      reg.type.bytes == type.bytes ||
      (mayBeWider && reg.type.bytes > type.bytes && reg.type.bytes <= 8);
  if (reg.type.isPredicate() != type.isPredicate() || !fits) {
    auto describe = [](Type of) {
      return of.isPredicate() ? "a predicate" : text("{} bits", of.bits());
    };
    invalid("'{}' holds {}, but '{}' needs {} there", excerpt(operand.name),
            describe(reg.type), excerpt(statement.opcode), describe(type));
  }
  if (operand.negated && (written || !type.isPredicate()))
    invalid("'{}' cannot be negated here", excerpt(operand.name));
  SmallVector<uint32_t, 4> slots;
  for (unsigned i = 0; i < (written ? reg.type : type).words(); ++i)
    slots.push_back(scopes.slotOf(reg) + i);
  Value value = append(type, slots, written);
  value.negated = operand.negated;
  return value;
}

Value Decoder::def(const Operand &operand, Type type) {
  if (operand.kind == Operand::Kind::List && operand.elements.size() == 1)
    return def(operand.elements.front(), type);
  if (operand.kind != Operand::Kind::Name || operand.offset != 0)
    invalid("the result of '{}' must be a register", excerpt(statement.opcode));
  Symbol sink{.type = type};
  Symbol *symbol = operand.name == "_" ? &sink : scopes.find(operand.name);
  if (!symbol || symbol->kind != Symbol::Kind::Register)
    invalid("'{}' is not a declared register", excerpt(operand.name));
  return bindRegister(operand, *symbol, type, /*written=*/true);
}

Value Decoder::secondDef() {
  return !done() && peek().afterBar ? def(predicateType) : Value();
}

Value Decoder::constant(uint64_t bits, Type type) {
  if (type.isPredicate())
    bits = bits != 0 ? 1 : 0;
  SmallVector<uint32_t, 4> slots;
  for (unsigned i = 0; i < type.words(); ++i, bits >>= 32)
    slots.push_back(scopes.presetSlot(Preset::Kind::Constant, uint32_t(bits)));
  return append(type, slots, /*written=*/false);
}

static uint64_t literalBits(Literal literal, Type type) {
  if (literal.kind == Literal::Kind::Integer)
    return (type.is(Format::F32) || type.is(Format::F64)) && type.count == 1
               ? encodeFloat(double(int64_t(literal.bits)), type.format)
               : literal.bits;
  Format written =
      literal.kind == Literal::Kind::F32 ? Format::F32 : Format::F64;
  Format wanted = type.bytes == 8 ? Format::F64 : Format::F32;
  if (type.isFloat() && type.count == 1)
    wanted = type.format;
  return written == wanted
             ? literal.bits
             : encodeFloat(decodeFloat(literal.bits, written), wanted);
}

Value Decoder::special(const Operand &operand, Type type) {
  using Kind = Preset::Kind;
  std::optional<Kind> kind =
      llvm::StringSwitch<std::optional<Kind>>(operand.name)
          .Case("%tid", Kind::ThreadId)
          .Case("%ntid", Kind::BlockSize)
          .Case("%ctaid", Kind::CtaId)
          .Case("%nctaid", Kind::GridSize)
          .Case("%clusterid", Kind::ClusterId)
          .Case("%nclusterid", Kind::ClusterCount)
          .Case("%cluster_ctaid", Kind::CtaInCluster)
          .Case("%cluster_nctaid", Kind::ClusterSize)
          .Case("%laneid", Kind::LaneId)
          .Case("%warpid", Kind::WarpId)
          .Cases({"%cluster_ctarank", "%smid"}, Kind::CtaRank)
          .Case("%cluster_nctarank", Kind::CtasInCluster)
          .Case("%dynamic_smem_size", Kind::DynamicSharedSize)
          .Case("%lanemask_eq", Kind::LanesEqual)
          .Case("%lanemask_lt", Kind::LanesBelow)
          .Case("%lanemask_le", Kind::LanesUpTo)
          .Case("%lanemask_gt", Kind::LanesAbove)
          .Case("%lanemask_ge", Kind::LanesFrom)
          .Default(std::nullopt);
  if (!kind) {
    for (StringRef prefix :
         {"%envreg", "%pm", "%gridid", "%nsmid", "%nwarpid", "%clock",
          "%globaltimer", "%reserved_smem", "%total_smem", "%aggr_smem",
          "%is_explicit_cluster", "%current_graph_exec"})
      if (operand.name.starts_with(prefix))
        unsupported("the special register '{}' is not supported here",
                    excerpt(operand.name));
    invalid("'{}' is not declared", excerpt(operand.name));
  }
  size_t axis = 0;
  if (*kind <= Kind::ClusterSize) {
    axis = StringRef("xyz").find(operand.component);
    if (operand.component.size() != 1 || axis == StringRef::npos)
      invalid("'{}' needs .x, .y or .z", operand.name);
  }
  SmallVector<uint32_t, 4> slots(type.words(),
                                 scopes.presetSlot(Kind::Constant, 0));
  slots[0] = scopes.presetSlot(*kind, axis);
  return append(type, slots, /*written=*/false);
}

Value Decoder::use(const Operand &operand, Type type) {
  if (operand.kind == Operand::Kind::List && operand.elements.size() == 1)
    return use(operand.elements.front(), type);
  if (operand.kind == Operand::Kind::Literal)
    return constant(literalBits(operand.literal, type), type);
  if (operand.kind != Operand::Kind::Name)
    invalid("'{}' needs a register or a number where it has {}",
            excerpt(statement.opcode),
            operand.kind == Operand::Kind::List ? "a list" : "an address");
  Symbol *symbol = scopes.find(operand.name);
  if (!symbol)
    return special(operand, type);
  if (symbol->kind == Symbol::Kind::Register) {
    if (operand.offset != 0)
      unsupported("an offset on a register outside an address is not "
                  "supported");
    return bindRegister(operand, *symbol, type, /*written=*/false);
  }
  if (symbol->kind != Symbol::Kind::Variable)
    unsupported("taking the address of '{}' is not supported",
                excerpt(operand.name));
  SmallVector<uint32_t, 4> slots;
  for (unsigned word = 0; word < type.words(); ++word)
    slots.push_back(
        scopes.addressSlot(operand.name, *symbol, operand.offset, word));
  return append(type, slots, /*written=*/false);
}

ArrayRef<Operand> Decoder::takeList(unsigned count) {
  const Operand &operand = takeOperand();
  ArrayRef<Operand> list = operand.elements;
  if (operand.kind != Operand::Kind::List)
    list = operand;
  if (list.size() != count)
    invalid("'{}' needs a list of {} elements, but has {}",
            excerpt(statement.opcode), count, list.size());
  return list;
}

Values Decoder::defs(Type type, unsigned count) {
  Values values;
  for (const Operand &element : takeList(count))
    values.push_back(def(element, type));
  return values;
}

Values Decoder::uses(Type type, unsigned count) {
  Values values;
  for (const Operand &element : takeList(count))
    values.push_back(use(element, type));
  return values;
}

Address Decoder::variable(const Operand &operand) {
  Symbol *symbol = scopes.find(operand.name);
  if (!symbol || symbol->kind != Symbol::Kind::Variable)
    invalid("'{}' is not a declared register or variable",
            excerpt(operand.name));
  return {use({.name = operand.name}, b64Type), symbol->space, operand.offset};
}

Address Decoder::address(const Operand &operand, Space space) {
  if (operand.kind != Operand::Kind::Address)
    invalid("'{}' needs an address in square brackets",
            excerpt(statement.opcode));
  if (operand.name.empty())
    return {constant(0, b64Type), space, operand.offset};
  std::optional<Type> type = registerType(operand);
  if (!type)
    return variable(operand);
  return {use({.name = operand.name}, type->bytes == 8 ? b64Type : b32Type),
          space, operand.offset};
}

int64_t Decoder::immediate(int64_t least, int64_t most) {
  const Operand &operand = takeOperand();
  auto value = int64_t(operand.literal.bits);
  if (operand.kind != Operand::Kind::Literal ||
      operand.literal.kind != Literal::Kind::Integer || value < least ||
      value > most)
    invalid("operand {} of '{}' must be a number from {} to {}", next,
            excerpt(statement.opcode), least, most);
  return value;
}

Value Decoder::memberMask() {
  instruction.convergence = Convergence::Members;
  instruction.members = use(b32Type);
  return instruction.members;
}

} // namespace attn::emulator
