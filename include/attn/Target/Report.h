//===- Report.h - One HTML page that shows what kernels are made of -------===//

#ifndef ATTN_TARGET_REPORT_H
#define ATTN_TARGET_REPORT_H

#include "attn/Analysis/Protocol.h"
#include "attn/Target/Target.h"

namespace mlir::attn {

struct KernelReport {
  /// As it was before it was lowered. Its storage fits.
  KernelOp kernel;
  /// Absent if the check was skipped.
  std::optional<ProtocolReport> protocol;
  /// Absent if the kernel was not assembled.
  std::optional<KernelUsage> usage;
};

/// The page needs no other file and runs no script.
std::string writeReport(StringRef title, ArrayRef<KernelReport> kernels,
                        ArrayRef<std::string> warnings);

} // namespace mlir::attn

#endif // ATTN_TARGET_REPORT_H
