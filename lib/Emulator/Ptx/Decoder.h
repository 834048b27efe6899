//===- Decoder.h - Reads an instruction's modifiers and operands -*- C++
//-*-===//

#ifndef ATTN_EMULATOR_PTX_DECODER_H
#define ATTN_EMULATOR_PTX_DECODER_H

#include "Ptx/Scopes.h"
#include "Ptx/Statement.h"

#include <initializer_list>

namespace attn::emulator {

using Values = std::vector<Value>;

/// Hands the parts of one statement to the function that knows its opcode.
/// Modifiers may be taken in any order, and operands from left to right. What
/// that function leaves untaken is refused, so nothing is ever skipped.
class Decoder {
public:
  using Names = std::initializer_list<StringRef>;

  Decoder(const Module &module, Kernel &kernel, Scopes &scopes,
          Statement &statement, Instruction &instruction)
      : module(module), kernel(kernel), instruction(instruction),
        scopes(scopes), statement(statement) {}

  /// Sets the instruction's guard and handler.
  void decode();

  StringRef name() const { return statement.name; }
  [[noreturn]] void refuse() const;

  bool has(StringRef modifier) const;
  bool take(StringRef modifier);
  /// The position in `names` of the first modifier that is one of them.
  std::optional<unsigned> takeAny(Names names);
  unsigned takeOne(Names names);
  void require(Names names);
  void ignore(Names names);
  /// What follows `prefix` in the first modifier that starts with it.
  std::optional<StringRef> takePrefixed(StringRef prefix);
  /// The first type, left in place.
  std::optional<Type> peekType() const;
  Type takeType();
  std::optional<Space> takeSpace();
  std::optional<Rounding> takeRounding();
  /// 1 if there is no `.v2`, `.v4` or `.v8`.
  unsigned takeVectorLength();
  /// Drops the hints that only concern caches. Returns whether one of them
  /// adds a policy operand.
  bool takeCacheHints();

  bool done() const { return next == statement.operands.size(); }
  size_t remaining() const { return statement.operands.size() - next; }
  const Operand &peek() const;
  const Operand &takeOperand();
  bool nextIs(Operand::Kind kind) const {
    return !done() && peek().kind == kind;
  }
  /// The type of the register that `operand` names, if it names one.
  std::optional<Type> registerType(const Operand &operand);

  Value def(Type type) { return def(takeOperand(), type); }
  Value def(const Operand &operand, Type type);
  /// The `|p` after a result, or nothing.
  Value secondDef();
  Value use(Type type) { return use(takeOperand(), type); }
  Value use(const Operand &operand, Type type);
  Value constant(uint64_t bits, Type type);
  /// A list of `count` elements. One element needs no braces.
  Values defs(Type type, unsigned count);
  Values uses(Type type, unsigned count);
  Address address(Space space) { return address(takeOperand(), space); }
  Address address(const Operand &operand, Space space);
  /// The storage of the variable that `operand` names.
  Address variable(const Operand &operand);
  int64_t immediate(int64_t least, int64_t most);
  Value memberMask();

  void requireTarget(Names prefixes) const;

  const Module &module;
  Kernel &kernel;
  Instruction &instruction;
  /// The labels that the instruction may branch to.
  std::vector<StringRef> labels;
  Scopes &scopes;

private:
  ArrayRef<Operand> takeList(unsigned count);
  Value append(Type type, ArrayRef<uint32_t> slots, bool written);
  Value bindRegister(const Operand &operand, Symbol &reg, Type type,
                     bool written);
  Value special(const Operand &operand, Type type);

  Statement &statement;
  size_t next = 0;
};

using DecodeFunction = Handler (*)(Decoder &);

/// The function for an instruction's name, or null.
DecodeFunction findDecodeFunction(StringRef name);

} // namespace attn::emulator

#endif // ATTN_EMULATOR_PTX_DECODER_H
