//===- Input.cpp - Read input, and refuse what is absurd ------------------===//

#include "attn/Pipeline.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Support/FileUtilities.h"

using namespace mlir;

constexpr size_t kMostMebibytes = 16;
constexpr int kDeepestNesting = 128;

/// The length of the comment, string, arrow or comparison that `text` starts
/// with, whose brackets do not count; else 0.
static size_t measureInert(StringRef text) {
  if (text.starts_with("//"))
    return text.find_first_of("\r\n");
  if (text.starts_with("->") || text.starts_with("<=") ||
      text.starts_with(">="))
    return 2;
  if (text.front() != '"')
    return 0;
  size_t length = 1;
  while (length < text.size() && text[length] != '"')
    length += text[length] == '\\' ? 2 : 1;
  return length + 1;
}

static LogicalResult checkLimits(MLIRContext *context,
                                 llvm::MemoryBufferRef input) {
  StringRef text = input.getBuffer();
  auto locate = [&](size_t offset) {
    StringRef before = text.take_front(offset);
    return FileLineColLoc::get(context, input.getBufferIdentifier(),
                               before.count('\n') + 1,
                               offset - before.rfind('\n'));
  };
  if (text.size() > kMostMebibytes << 20)
    return emitError(UnknownLoc::get(context), "'")
           << input.getBufferIdentifier() << "' is larger than the limit of "
           << kMostMebibytes << " MiB";
  if (isBytecode(input))
    return success();

  int depth = 0;
  for (StringRef rest = text; !rest.empty();) {
    size_t inert = measureInert(rest);
    if (!inert && StringRef("([{<").contains(rest.front()) &&
        ++depth > kDeepestNesting)
      return emitError(locate(text.size() - rest.size()),
                       "brackets nest deeper than the limit of ")
             << kDeepestNesting;
    if (!inert && StringRef(")]}>").contains(rest.front()) && depth)
      --depth;
    rest = rest.substr(std::max<size_t>(inert, 1));
  }
  return success();
}

std::unique_ptr<llvm::MemoryBuffer> attn::readInput(MLIRContext *context,
                                                    StringRef path) {
  std::string error;
  std::unique_ptr<llvm::MemoryBuffer> input = openInputFile(path, &error);
  if (!input) {
    emitError(UnknownLoc::get(context), error);
    return nullptr;
  }
  // Some editors start a file with a byte order mark.
  if (StringRef text = input->getBuffer(); text.consume_front("\xEF\xBB\xBF"))
    input = llvm::MemoryBuffer::getMemBufferCopy(text,
                                                 input->getBufferIdentifier());
  return succeeded(checkLimits(context, *input)) ? std::move(input) : nullptr;
}
