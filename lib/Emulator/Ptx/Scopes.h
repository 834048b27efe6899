//===- Scopes.h - What the names in a kernel refer to -----------*- C++ -*-===//

#ifndef ATTN_EMULATOR_PTX_SCOPES_H
#define ATTN_EMULATOR_PTX_SCOPES_H

#include "Ptx/Module.h"
#include "llvm/ADT/StringMap.h"

#include <deque>

namespace attn::emulator {

struct Symbol {
  enum class Kind : uint8_t {
    Register,
    /// `%r<n>`, whose members become registers when first named.
    RegisterRange,
    Variable,
    Label,
    BranchTargets,
    Function,
  };

  Kind kind = Kind::Register;
  Type type;
  Space space = Space::Generic;
  bool isDynamicShared = false;
  /// The first slot, the offset in its space, or the instruction's index. Slots
  /// and shared memory are given out on first use.
  std::optional<uint32_t> position;
  /// In bytes, or a range's number of registers.
  uint32_t size = 0;
  uint32_t alignment = 1;
  std::vector<StringRef> labels;
};

/// The nested scopes of one kernel, and the slots and storage behind them.
class Scopes {
public:
  using Table = llvm::StringMap<Symbol>;

  Scopes(const Table &moduleSymbols, Kernel &kernel);

  void enter();
  void leave();
  unsigned depth() const { return scopes[current].depth; }
  unsigned currentScope() const { return current; }

  void declare(StringRef name, Symbol symbol);
  Symbol *find(StringRef name) { return find(name, current); }
  Symbol *find(StringRef name, unsigned scope);

  /// The first of a register's consecutive slots.
  uint32_t slotOf(Symbol &reg);
  uint32_t newSlots(unsigned count);
  uint32_t presetSlot(Preset::Kind kind, uint64_t value);
  /// The slot with one word of a variable's address plus `addend`.
  uint32_t addressSlot(StringRef name, Symbol &variable, int64_t addend,
                       unsigned word);

private:
  struct Scope {
    Table symbols;
    Table ranges;
    unsigned parent = 0;
    unsigned depth = 0;
  };

  static Symbol *findInRanges(Scope &scope, StringRef name);

  const Table &moduleSymbols;
  Kernel &kernel;
  std::deque<Scope> scopes;
  unsigned current = 0;
  std::map<std::pair<Preset::Kind, uint64_t>, uint32_t> presets;
};

/// Appends `size` bytes to storage that has `used`, and returns their offset.
uint32_t reserve(uint32_t &used, uint32_t size, uint32_t alignment,
                 uint32_t limit, const char *what);

} // namespace attn::emulator

#endif // ATTN_EMULATOR_PTX_SCOPES_H
