//===- Scopes.cpp - What the names in a kernel refer to -------------------===//

#include "Ptx/Scopes.h"

#include "Ptx/Lexer.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

namespace attn::emulator {

constexpr unsigned maxScopeDepth = 64;
constexpr unsigned maxScopes = 1 << 20;
constexpr uint32_t maxSlots = 1 << 21;

uint32_t reserve(uint32_t &used, uint32_t size, uint32_t alignment,
                 uint32_t limit, const char *what) {
  uint64_t offset = llvm::alignTo(uint64_t(used), uint64_t(alignment));
  if (offset + size > limit)
    invalid("{} takes {} bytes, but the limit is {}", what, offset + size,
            limit);
  used = offset + size;
  return offset;
}

Scopes::Scopes(const Table &moduleSymbols, Kernel &kernel)
    : moduleSymbols(moduleSymbols), kernel(kernel), scopes(1) {}

void Scopes::enter() {
  if (depth() == maxScopeDepth)
    invalid("braces nest more than {} deep", maxScopeDepth);
  if (scopes.size() == maxScopes)
    invalid("the kernel has more than {} blocks", maxScopes);
  scopes.push_back({{}, {}, current, depth() + 1});
  current = scopes.size() - 1;
}

void Scopes::leave() { current = scopes[current].parent; }

void Scopes::declare(StringRef name, Symbol symbol) {
  Scope &scope = scopes[current];
  Table &table =
      symbol.kind == Symbol::Kind::RegisterRange ? scope.ranges : scope.symbols;
  if (!table.try_emplace(name, std::move(symbol)).second)
    invalid("'{}' is declared twice", excerpt(name));
}

Symbol *Scopes::findInRanges(Scope &scope, StringRef name) {
  constexpr size_t maxDigits = 10;
  for (size_t digits = 1; digits < name.size() && digits <= maxDigits &&
                          llvm::isDigit(name[name.size() - digits]);
       ++digits) {
    auto range = scope.ranges.find(name.drop_back(digits));
    uint32_t index = 0;
    if (range != scope.ranges.end() &&
        !name.take_back(digits).getAsInteger(10, index) &&
        index < range->second.size)
      return &(scope.symbols[name] = {.type = range->second.type});
  }
  return nullptr;
}

Symbol *Scopes::find(StringRef name, unsigned scope) {
  for (;; scope = scopes[scope].parent) {
    Table &symbols = scopes[scope].symbols;
    if (auto found = symbols.find(name); found != symbols.end())
      return &found->second;
    if (Symbol *member = findInRanges(scopes[scope], name))
      return member;
    if (scope == 0)
      break;
  }
  // Each kernel places the module's shared variables anew, so it takes a copy.
  auto found = moduleSymbols.find(name);
  return found == moduleSymbols.end()
             ? nullptr
             : &(scopes[0].symbols[name] = found->second);
}

uint32_t Scopes::newSlots(unsigned count) {
  if (kernel.slotCount + count > maxSlots)
    invalid("the kernel names more than {} registers and constants", maxSlots);
  return std::exchange(kernel.slotCount, kernel.slotCount + count);
}

uint32_t Scopes::slotOf(Symbol &reg) {
  if (!reg.position)
    reg.position = newSlots(reg.type.words());
  return *reg.position;
}

uint32_t Scopes::presetSlot(Preset::Kind kind, uint64_t value) {
  auto [entry, isNew] = presets.try_emplace({kind, value});
  if (isNew) {
    entry->second = newSlots(1);
    kernel.presets.push_back({entry->second, kind, value});
  }
  return entry->second;
}

uint32_t Scopes::addressSlot(StringRef name, Symbol &variable, int64_t addend,
                             unsigned word) {
  using Kind = Preset::Kind;
  if (variable.isDynamicShared) {
    kernel.dynamicSharedAlignment =
        std::max(kernel.dynamicSharedAlignment, variable.alignment);
    variable.position = 0;
  } else if (!variable.position) {
    variable.position =
        reserve(kernel.staticSharedBytes, variable.size, variable.alignment,
                maxSharedBytes, "static shared memory");
    kernel.sharedVariables.push_back(
        {name.str(), *variable.position, variable.size});
  }
  uint64_t offset = *variable.position + uint64_t(addend);
  if (variable.space == Space::Global)
    return presetSlot(word == 0 ? Kind::GlobalLow : Kind::GlobalHigh, offset);
  if (word != 0)
    return presetSlot(Kind::Constant, 0);
  if (variable.space != Space::Shared)
    return presetSlot(Kind::Constant, uint32_t(offset));
  return presetSlot(variable.isDynamicShared ? Kind::DynamicShared
                                             : Kind::StaticShared,
                    offset);
}

} // namespace attn::emulator
