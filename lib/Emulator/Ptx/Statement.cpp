//===- Statement.cpp - One instruction as it is written -------------------===//

#include "Ptx/Statement.h"

namespace attn::emulator {

constexpr size_t maxListLength = 256;
constexpr size_t maxOperands = 16;
constexpr size_t maxModifiers = 24;

static Operand parseScalar(Lexer &lexer) {
  Operand operand;
  if (lexer.atConstant()) {
    operand.kind = Operand::Kind::Literal;
    operand.literal = lexer.constant();
    return operand;
  }
  operand.negated = lexer.take('!');
  operand.name = lexer.expect(Token::Kind::Name, "an operand");
  if (lexer.at(Token::Kind::Dotted))
    operand.component = lexer.next().text;
  if (lexer.take('[')) {
    unsupported("indexing an array by name is not supported");
  }
  if (lexer.at('+') || lexer.at('-'))
    operand.offset = lexer.integer();
  return operand;
}

static std::vector<Operand> parseList(Lexer &lexer, char closer) {
  std::vector<Operand> elements;
  if (lexer.take(closer))
    return elements;
  do {
    if (elements.size() == maxListLength)
      invalid("a list has more than {} elements", maxListLength);
    elements.push_back(parseScalar(lexer));
  } while (lexer.take(','));
  lexer.expect(closer);
  return elements;
}

Operand parseOperand(Lexer &lexer) {
  if (lexer.take('{'))
    return {.kind = Operand::Kind::List, .elements = parseList(lexer, '}')};
  if (!lexer.take('['))
    return parseScalar(lexer);

  Operand address;
  if (lexer.atConstant())
    address.offset = lexer.integer();
  else
    address = parseScalar(lexer);
  address.kind = Operand::Kind::Address;
  if (lexer.take(',')) {
    lexer.expect('{');
    address.elements = parseList(lexer, '}');
  }
  lexer.expect(']');
  return address;
}

void parseStatement(Lexer &lexer, Statement &statement) {
  while (lexer.at(Token::Kind::Dotted)) {
    if (statement.modifiers.size() == maxModifiers)
      invalid("an instruction has more than {} modifiers", maxModifiers);
    statement.modifiers.push_back(lexer.next().text);
  }
  const char *start = statement.name.begin();
  statement.opcode = StringRef(start, lexer.position() - start);
  if (lexer.at(';'))
    return;
  bool afterBar = false;
  do {
    if (statement.operands.size() == maxOperands)
      invalid("an instruction has more than {} operands", maxOperands);
    if (statement.name == "call" && lexer.take('('))
      statement.operands.push_back(
          {.kind = Operand::Kind::List, .elements = parseList(lexer, ')')});
    else
      statement.operands.push_back(parseOperand(lexer));
    statement.operands.back().afterBar = afterBar;
    afterBar = lexer.take('|');
  } while (afterBar || lexer.take(','));
}

} // namespace attn::emulator
