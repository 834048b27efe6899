//===- Statement.h - One instruction as it is written -----------*- C++ -*-===//

#ifndef ATTN_EMULATOR_PTX_STATEMENT_H
#define ATTN_EMULATOR_PTX_STATEMENT_H

#include "Ptx/Lexer.h"

namespace attn::emulator {

struct Operand {
  enum class Kind : uint8_t {
    /// `name`, `!name`, `name.component` or `name+offset`.
    Name,
    Literal,
    /// `{elements}`, or the `(elements)` of a call.
    List,
    /// `[name+offset]`, `[offset]` or `[name, {elements}]`.
    Address,
  };

  Kind kind = Kind::Name;
  bool negated = false;
  /// Whether `|` comes before it in place of a comma.
  bool afterBar = false;
  StringRef name;
  StringRef component;
  Literal literal;
  int64_t offset = 0;
  std::vector<Operand> elements;
};

struct Statement {
  std::optional<Operand> guard;
  StringRef name;
  SmallVector<StringRef, 8> modifiers;
  /// The name with its modifiers.
  StringRef opcode;
  std::vector<Operand> operands;
};

Operand parseOperand(Lexer &lexer);

/// Parses what follows the instruction's name, up to the semicolon.
void parseStatement(Lexer &lexer, Statement &statement);

} // namespace attn::emulator

#endif // ATTN_EMULATOR_PTX_STATEMENT_H
