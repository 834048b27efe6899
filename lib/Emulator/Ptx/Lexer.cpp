//===- Lexer.cpp - The tokens and constant expressions of PTX -------------===//

#include "Ptx/Lexer.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

#include <bit>

namespace attn::emulator {

constexpr unsigned maxExpressionDepth = 32;
constexpr size_t maxTokenLength = 1 << 16;

std::string excerpt(StringRef source) {
  constexpr size_t head = 100, tail = 50;
  std::string result;
  for (char c : source) {
    if (!llvm::isSpace(c))
      result += llvm::isPrint(c) ? c : '?';
    else if (!result.empty() && result.back() != ' ')
      result += ' ';
  }
  if (result.size() > head + tail)
    result.replace(head, result.size() - head - tail, " ... ");
  return result;
}

static bool continuesName(char c) {
  return llvm::isAlnum(c) || c == '_' || c == '$';
}

static size_t nameEnd(StringRef source, size_t from) {
  return std::min(source.find_if_not(continuesName, from), source.size());
}

void Lexer::skipSpace() {
  while (!rest.empty()) {
    size_t length = 1;
    if (rest.starts_with("//")) {
      length = std::min(rest.find('\n'), rest.size());
    } else if (rest.starts_with("/*")) {
      length = rest.find("*/", 2);
      if (length == StringRef::npos) {
        previousLine = line;
        invalid("this comment never ends");
      }
      length += 2;
      line += rest.take_front(length).count('\n');
    } else if (rest.front() == '\n') {
      ++line;
    } else if (!llvm::isSpace(rest.front()) && rest != StringRef("\0", 1)) {
      return;
    }
    rest = rest.drop_front(length);
  }
}

size_t Lexer::numberLength() const {
  size_t length = nameEnd(rest, 1);
  if (rest.size() > 1 && rest[0] == '0' && llvm::isAlpha(rest[1]))
    return length;
  if (rest.substr(length).starts_with("."))
    length = nameEnd(rest, length + 1);
  if (llvm::toLower(rest[length - 1]) == 'e' && length < rest.size() &&
      (rest[length] == '+' || rest[length] == '-'))
    length = nameEnd(rest, length + 1);
  return length;
}

Token Lexer::next() {
  Token taken = current;
  previousEnd = taken.text.end();
  previousLine = taken.line;
  skipSpace();
  current = {Token::Kind::End, rest, line};
  if (rest.empty())
    return taken;

  char first = rest.front();
  size_t length = 1;
  if (llvm::isDigit(first)) {
    current.kind = Token::Kind::Number;
    length = numberLength();
  } else if (continuesName(first) || (first == '%' && nameEnd(rest, 1) > 1)) {
    current.kind = Token::Kind::Name;
    length = nameEnd(rest, 1);
  } else if (first == '.' && nameEnd(rest, 1) > 1) {
    current.kind = Token::Kind::Dotted;
    rest = rest.drop_front();
    length = nameEnd(rest, 0);
    while (rest.substr(length).starts_with("::"))
      length = nameEnd(rest, length + 2);
  } else if (first == '"') {
    current.kind = Token::Kind::String;
    while (length < rest.size() && rest[length] != '"' && rest[length] != '\n')
      length += rest[length] == '\\' ? 2 : 1;
    if (length >= rest.size() || rest[length++] != '"') {
      previousLine = line;
      invalid("this string never ends");
    }
  } else {
    current.kind = Token::Kind::Punctuation;
    length = rest.starts_with("<<") || rest.starts_with(">>") ? 2 : 1;
  }
  if (length > maxTokenLength) {
    previousLine = line;
    invalid("a token of {} characters is over the limit of {}", length,
            maxTokenLength);
  }
  current.text = rest.take_front(length);
  rest = rest.drop_front(length);
  return taken;
}

bool Lexer::at(char punctuation) const {
  return at(Token::Kind::Punctuation) &&
         current.text == StringRef(&punctuation, 1);
}

bool Lexer::atConstant() const {
  return at(Token::Kind::Number) || at('-') || at('+') || at('~') || at('(') ||
         current.text == "WARP_SZ";
}

bool Lexer::take(char punctuation) {
  if (!at(punctuation))
    return false;
  next();
  return true;
}

bool Lexer::takeDotted(StringRef name) {
  if (!at(Token::Kind::Dotted) || current.text != name)
    return false;
  next();
  return true;
}

void Lexer::expected(StringRef what) const {
  if (at(Token::Kind::End))
    invalid("expected {} before the end of the text", what);
  // A missing semicolon belongs to the line before the token that shows it.
  if (what != "';'")
    previousLine = current.line;
  invalid("expected {}, found '{}{}'", what, at(Token::Kind::Dotted) ? "." : "",
          excerpt(current.text));
}

void Lexer::expect(char punctuation) {
  if (!take(punctuation))
    expected(std::string{'\'', punctuation, '\''});
}

StringRef Lexer::expect(Token::Kind kind, const char *what) {
  if (!at(kind))
    expected(what);
  return next().text;
}

static Literal parseNumber(StringRef spelling) {
  Literal literal;
  StringRef digits = spelling;
  bool failed = false;
  if (digits.consume_front_insensitive("0f")) {
    literal.kind = Literal::Kind::F32;
    failed = digits.size() != 8 || digits.getAsInteger(16, literal.bits);
  } else if (digits.consume_front_insensitive("0d")) {
    literal.kind = Literal::Kind::F64;
    failed = digits.size() != 16 || digits.getAsInteger(16, literal.bits);
  } else if (!digits.starts_with_insensitive("0x") &&
             digits.find_first_of(".eE") != StringRef::npos) {
    double value = 0;
    failed = digits.size() > 64 || !llvm::to_float(digits, value);
    literal = {Literal::Kind::F64, std::bit_cast<uint64_t>(value)};
  } else {
    digits.consume_back("U");
    failed = digits.getAsInteger(0, literal.bits);
  }
  if (failed)
    invalid("'{}' is not a number", excerpt(spelling));
  return literal;
}

static uint64_t integerOf(Literal literal) {
  if (literal.kind != Literal::Kind::Integer)
    invalid("expected an integer, found a floating-point number");
  return literal.bits;
}

Literal Lexer::primary(unsigned depth) {
  if (depth > maxExpressionDepth)
    invalid("this expression nests more than {} deep", maxExpressionDepth);
  if (take('(')) {
    Literal inner = expression(0, depth + 1);
    expect(')');
    return inner;
  }
  if (take('+'))
    return primary(depth + 1);
  if (take('~'))
    return {Literal::Kind::Integer, ~integerOf(primary(depth + 1))};
  if (take('-')) {
    Literal operand = primary(depth + 1);
    if (operand.kind == Literal::Kind::Integer)
      operand.bits = -operand.bits;
    else
      operand.bits ^= 1ULL << (operand.kind == Literal::Kind::F32 ? 31 : 63);
    return operand;
  }
  if (current.text == "WARP_SZ") {
    next();
    return {Literal::Kind::Integer, 32};
  }
  return parseNumber(expect(Token::Kind::Number, "a number"));
}

static unsigned precedenceOf(const Token &token) {
  if (token.kind != Token::Kind::Punctuation)
    return 0;
  return llvm::StringSwitch<unsigned>(token.text)
      .Case("|", 1)
      .Case("^", 2)
      .Case("&", 3)
      .Cases({"<<", ">>"}, 4)
      .Cases({"+", "-"}, 5)
      .Cases({"*", "/"}, 6)
      .Default(0);
}

static uint64_t applyOperator(char op, uint64_t a, uint64_t b) {
  switch (op) {
  case '|':
    return a | b;
  case '^':
    return a ^ b;
  case '&':
    return a & b;
  case '<':
    return a << (b & 63);
  case '>':
    return int64_t(a) >> (b & 63);
  case '+':
    return a + b;
  case '-':
    return a - b;
  case '*':
    return a * b;
  default:
    if (b == 0)
      invalid("this expression divides by zero");
    return int64_t(b) == -1 ? -a : int64_t(a) / int64_t(b);
  }
}

Literal Lexer::expression(unsigned precedence, unsigned depth) {
  Literal left = primary(depth);
  while (precedenceOf(current) > precedence) {
    Token op = next();
    Literal right = expression(precedenceOf(op), depth + 1);
    left.bits = applyOperator(op.text[0], integerOf(left), integerOf(right));
  }
  return left;
}

int64_t Lexer::integer() { return int64_t(integerOf(constant())); }

uint32_t Lexer::count(const char *what, uint32_t limit) {
  uint64_t value = integerOf(primary(0));
  if (value > limit)
    invalid("{} is {}, but the limit is {}", what, int64_t(value), limit);
  return value;
}

void Lexer::skipBraces(unsigned depth) {
  while (depth > 0) {
    if (at(Token::Kind::End))
      expected("'}'");
    depth += at('{') ? 1 : 0;
    depth -= at('}') ? 1 : 0;
    next();
  }
}

void Lexer::skipLine(uint32_t number) {
  while (!at(Token::Kind::End) && current.line == number)
    next();
}

} // namespace attn::emulator
