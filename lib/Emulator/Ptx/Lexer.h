//===- Lexer.h - The tokens and constant expressions of PTX -----*- C++ -*-===//

#ifndef ATTN_EMULATOR_PTX_LEXER_H
#define ATTN_EMULATOR_PTX_LEXER_H

#include "Support/Failure.h"

namespace attn::emulator {

struct Token {
  enum class Kind : uint8_t {
    End,
    Name,
    /// A directive or modifier. Its text leaves the dot out.
    Dotted,
    Number,
    String,
    Punctuation,
  };

  Kind kind = Kind::End;
  StringRef text;
  uint32_t line = 1;
};

struct Literal {
  enum class Kind : uint8_t { Integer, F32, F64 };

  Kind kind = Kind::Integer;
  uint64_t bits = 0;
};

class Lexer {
public:
  explicit Lexer(StringRef source) : rest(source) {}

  const Token &peek() const { return current; }
  Token next();

  bool at(Token::Kind kind) const { return current.kind == kind; }
  bool at(char punctuation) const;
  bool atConstant() const;
  bool take(char punctuation);
  bool takeDotted(StringRef name);
  void expect(char punctuation);
  StringRef expect(Token::Kind kind, const char *what);
  [[noreturn]] void expected(StringRef what) const;

  Literal constant() { return expression(0, 0); }
  int64_t integer();
  /// An integer from 0 to `limit`.
  uint32_t count(const char *what, uint32_t limit);

  /// Skips to just after the `}` that closes `depth` open braces.
  void skipBraces(unsigned depth);
  void skipLine(uint32_t number);

  /// The end of the last token taken, and its line.
  const char *position() const { return previousEnd; }
  uint32_t lastLine() const { return previousLine; }

private:
  void skipSpace();
  size_t numberLength() const;
  Literal expression(unsigned precedence, unsigned depth);
  Literal primary(unsigned depth);

  StringRef rest;
  Token current;
  uint32_t line = 1;
  const char *previousEnd = nullptr;
  mutable uint32_t previousLine = 1;
};

/// `source` on one line, shortened and made printable for a message.
std::string excerpt(StringRef source);

} // namespace attn::emulator

#endif // ATTN_EMULATOR_PTX_LEXER_H
