//===- Contents.cpp - Checks of what the tensors of a call hold -----------===//

#include "attn/Runtime/Error.h"
#include "attn/Runtime/Invocation.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/FormatVariadic.h"

using namespace attn;
using namespace attn::runtime;

/// The values that `condition` needs and that `evaluate` left out, in order.
static std::vector<uint32_t> findSteps(const Manifest &manifest,
                                       ValueId condition) {
  std::vector<bool> isNeeded(condition.index + 1);
  isNeeded.back() = true;
  std::vector<uint32_t> steps;
  for (uint32_t index = isNeeded.size(); index-- > 0;) {
    const Expression &expression = manifest.values[index];
    if (!isNeeded[index] || !expression.isPerElement)
      continue;
    steps.push_back(index);
    for (int64_t operand : expression.getValueOperands())
      isNeeded[operand] = true;
  }
  std::ranges::reverse(steps);
  return steps;
}

/// The tensor that has an i32 at `address`, if any.
static const emulator::Buffer *
findOwner(llvm::ArrayRef<emulator::Buffer> tensors, uint64_t address) {
  const auto *owner = llvm::find_if(tensors, [&](const auto &tensor) {
    uint64_t offset = address - tensor.address;
    return offset < tensor.size && tensor.size - offset >= sizeof(int32_t);
  });
  return owner == tensors.end() ? nullptr : owner;
}

/// Both sides of a `select` are computed, so a stray address is no error.
static int32_t load(llvm::ArrayRef<emulator::Buffer> tensors,
                    uint64_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto *element = reinterpret_cast<const void *>(address);
  return findOwner(tensors, address)
             ? static_cast<int32_t>(llvm::support::endian::read32le(element))
             : 0;
}

/// Moves to the next point of a loop nest, unless that was the last.
static bool advance(llvm::MutableArrayRef<int64_t> point,
                    llvm::ArrayRef<int64_t> ends) {
  for (auto [index, end] : llvm::reverse(llvm::zip_equal(point, ends))) {
    if (++index < end)
      return true;
    index = 0;
  }
  return false;
}

llvm::Error
Invocation::runContentCheck(const ContentCheck &check,
                            llvm::ArrayRef<emulator::Buffer> tensors) {
  llvm::SmallVector<int64_t> ends, point(check.loops.size());
  for (ValueId end : check.loops)
    ends.push_back((*this)[end]);
  if (llvm::any_of(ends, [](int64_t end) { return end <= 0; }))
    return llvm::Error::success();

  std::vector<uint32_t> steps = findSteps(manifest, check.condition);
  auto holds = [&] {
    for (uint32_t index : steps) {
      const Expression &step = manifest.values[index];
      auto operand = static_cast<size_t>(step.operands[0]);
      if (step.opcode == Opcode::Index)
        values[index] = operand < point.size() ? point[operand] : 0;
      else if (step.opcode == Opcode::Load)
        values[index] = load(tensors, values[operand]);
      else if (std::optional<int64_t> value = compute(step))
        values[index] = *value;
      else
        return false;
    }
    return (*this)[check.condition] != 0;
  };
  while (holds())
    if (!advance(point, ends))
      return llvm::Error::success();

  std::string found;
  for (uint32_t index : steps)
    if (const Expression &step = manifest.values[index];
        step.opcode == Opcode::Load)
      if (const auto *owner = findOwner(tensors, values[step.operands[0]]))
        found += llvm::formatv("; '{0}' holds {1}", owner->name, values[index]);
  std::string where = point.empty() ? ""
                                    : llvm::formatv(": not so at [{0}]",
                                                    llvm::iterator_range(point))
                                          .str();
  return invalidInput(explain(check) + where + found);
}

llvm::Error Invocation::checkContents() {
  if (llvm::Error error = checkAddresses())
    return error;
  std::vector<emulator::Buffer> tensors = getTensors();
  for (const ContentCheck &check : manifest.contentChecks)
    if (llvm::Error error = runContentCheck(check, tensors))
      return error;
  return llvm::Error::success();
}
