//===- Cubin.cpp - Run ptxas and nvdisasm ---------------------------------===//

#include "attn/Runtime/Toolchain.h"
#include "attn/Target/Target.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/SymbolTable.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace mlir::attn;
using ::attn::runtime::findPtxasFault;
using ::attn::runtime::leastPtxas;
namespace sys = llvm::sys;

constexpr StringRef kHowToGetPtxas =
    "the package nvidia-cuda-nvcc==13.5.37 on PyPI has a good one";

/// `choice` or the tool in the environment, if there is one. Otherwise every
/// copy on PATH and in the CUDA toolkit, in that order.
static FailureOr<SmallVector<std::string>>
findTools(Location location, StringRef name, StringRef choice) {
  std::string variable = "ATTN_" + name.upper();
  std::string path = choice.empty()
                         ? sys::Process::GetEnv(variable).value_or("")
                         : choice.str();
  if (!path.empty()) {
    llvm::ErrorOr<std::string> found = sys::findProgramByName(path);
    if (found && sys::fs::can_execute(*found))
      return SmallVector<std::string>{*found};
    return emitError(location, "cannot run '") << path << "' as " << name;
  }
  std::string toolkit =
      sys::Process::GetEnv("CUDA_HOME").value_or("/usr/local/cuda") + "/bin";
  std::string folders =
      sys::Process::GetEnv("PATH").value_or("") + ":" + toolkit;
  SmallVector<std::string> tools;
  for (StringRef folder : llvm::split(folders, ':'))
    if (llvm::ErrorOr<std::string> found = sys::findProgramByName(name, folder))
      tools.push_back(*found);
  if (!tools.empty())
    return tools;
  return emitError(location, "cannot find ")
         << name << " on PATH or in " << toolkit << "; set " << variable
         << " to the one from CUDA " << leastPtxas.getMajor() << "."
         << *leastPtxas.getMinor() << " or later";
}

static std::string readFile(const Twine &path) {
  auto buffer = llvm::MemoryBuffer::getFile(path);
  return buffer ? (*buffer)->getBuffer().str() : "";
}

namespace {
struct ToolRun {
  int status;
  std::string output;
  std::string log;
};
} // namespace

/// Runs `tool options`, followed by a file that holds `input` if there is any.
/// Its result is a file that it is told of with `outputOption`, or else what it
/// prints.
static FailureOr<ToolRun> runTool(Location location, StringRef tool,
                                  ArrayRef<StringRef> options, StringRef input,
                                  StringRef outputOption = "") {
  SmallString<128> folder;
  if (std::error_code error = sys::fs::createUniqueDirectory("attn", folder))
    return emitError(location, "cannot make a temporary folder: ")
           << error.message();
  llvm::scope_exit cleanUp([&] { (void)sys::fs::remove_directories(folder); });
  std::string inputPath = (folder + "/input").str(),
              outputPath = (folder + "/output").str(),
              logPath = (folder + "/log").str();
  if (llvm::Error error = llvm::writeToOutput(inputPath, [&](raw_ostream &out) {
        out << input;
        return llvm::Error::success();
      }))
    return emitError(location, llvm::toString(std::move(error)));

  SmallVector<StringRef> command{tool};
  llvm::append_range(command, options);
  if (!input.empty())
    command.push_back(inputPath);
  if (!outputOption.empty())
    command.append({outputOption, outputPath});
  StringRef printed = outputOption.empty() ? outputPath : logPath;
  std::string problem;
  int status = sys::ExecuteAndWait(
      tool, command, /*Env=*/std::nullopt, {StringRef(), printed, logPath},
      /*SecondsToWait=*/0, /*MemoryLimit=*/0, &problem);
  if (status < 0)
    return emitError(location, "'") << tool << "' did not finish: " << problem;
  return ToolRun{status, readFile(outputPath), readFile(logPath)};
}

static LogicalResult refusePtxas(Location location, StringRef tool,
                                 StringRef fault) {
  return emitError(location, "'")
         << tool << "' is " << fault << ". Set ATTN_PTXAS to another; "
         << kHowToGetPtxas;
}

/// The first ptxas that is not known to be faulty.
static FailureOr<std::string> findPtxas(Location location, StringRef choice) {
  FailureOr<SmallVector<std::string>> tools =
      findTools(location, "ptxas", choice);
  if (failed(tools))
    return failure();
  SmallVector<std::string> faults;
  for (const std::string &tool : *tools) {
    FailureOr<ToolRun> run =
        runTool(location, tool, {"--version"}, /*input=*/"");
    if (failed(run))
      return failure();
    std::optional<std::string> fault = findPtxasFault(run->output);
    if (!fault)
      return tool;
    faults.push_back(*fault);
  }
  return refusePtxas(location, tools->front(), faults.front());
}

/// Where line `number` of the PTX came from, by its `.loc` lines.
static Location findSource(ModuleOp module, StringRef ptx, unsigned number) {
  static const llvm::Regex position("^\t\\.loc\t([0-9]+) ([0-9]+) ([0-9]+)");
  SmallVector<StringRef> lines, parts;
  ptx.split(lines, '\n');
  unsigned line = 0, column = 0;
  if (llvm::none_of(llvm::reverse(ArrayRef(lines).take_front(number)),
                    [&](StringRef text) {
                      return position.match(text, &parts) &&
                             llvm::to_integer(parts[2], line) &&
                             llvm::to_integer(parts[3], column) && line;
                    }))
    return module.getLoc();
  // The name in `.file` is escaped, so the module supplies it.
  Location found = module.getLoc();
  module.walk([&](Operation *op) {
    auto source = op->getLoc()->findInstanceOf<FileLineColLoc>();
    if (!source || source.getLine() != line || source.getColumn() != column)
      return WalkResult::advance();
    found = source;
    return WalkResult::interrupt();
  });
  return found;
}

static LogicalResult reportRefusal(ModuleOp module, StringRef ptx,
                                   StringRef log) {
  static const llvm::Regex complaint("line ([0-9]+); (error|fatal) *: (.*)",
                                     llvm::Regex::Newline);
  SmallVector<StringRef> parts;
  unsigned number = 0;
  if (complaint.match(log, &parts) && llvm::to_integer(parts[1], number))
    return emitError(findSource(module, ptx, number), "ptxas: ") << parts[3];
  return module.emitError("ptxas failed: ") << log.trim();
}

/// Reads `ptxas -v`. It mentions a dropped setmaxnreg or a serialised wgmma
/// only as information, with a code.
static void readLog(ModuleOp module, StringRef log, Cubin &cubin) {
  static const llvm::Regex entry("Compiling entry function '([^']*)'"),
      spills("([0-9]+) bytes spill stores"), used("Used ([0-9]+) registers"),
      advice("(\\(C7[0-9]+\\).*|Potential Performance Loss.*|warning *: .*)"),
      mention("function '([^']*)'");
  auto locate = [&](StringRef name) {
    Operation *kernel = SymbolTable::lookupSymbolIn(module, name);
    return kernel ? kernel->getLoc() : module.getLoc();
  };
  StringRef kernel;
  SmallVector<StringRef> parts;
  for (StringRef line : llvm::split(log, '\n')) {
    if (entry.match(line, &parts)) {
      kernel = parts[1];
    } else if (used.match(line, &parts)) {
      llvm::to_integer(parts[1], cubin.kernels[kernel].registers);
    } else if (spills.match(line, &parts) && parts[1] != "0") {
      llvm::to_integer(parts[1], cubin.kernels[kernel].spilledBytes);
      emitWarning(locate(kernel), "ptxas spills ")
          << parts[1] << " bytes of registers in '" << kernel << "'";
    } else if (advice.match(line, &parts)) {
      StringRef text = parts[1].trim();
      emitWarning(locate(mention.match(line, &parts) ? parts[1] : kernel),
                  "ptxas: ")
          << text;
    }
  }
}

FailureOr<Cubin> mlir::attn::assemble(ModuleOp module, StringRef ptx,
                                      StringRef ptxas) {
  Location nowhere = UnknownLoc::get(module.getContext());
  FailureOr<std::string> tool = findPtxas(nowhere, ptxas);
  if (failed(tool))
    return failure();
  StringRef chip = module->getAttrOfType<StringAttr>(kTargetAttrName);
  FailureOr<ToolRun> run =
      runTool(nowhere, *tool, {"-arch", chip, "-v", "-lineinfo"}, ptx, "-o");
  if (failed(run))
    return failure();
  if (run->status || run->output.empty())
    return reportRefusal(module, ptx, run->log);
  // A wrapper script may hide the version of the ptxas that it runs.
  if (std::optional<std::string> fault = findPtxasFault(run->output))
    return refusePtxas(nowhere, *tool, *fault);
  Cubin cubin{std::move(run->output)};
  readLog(module, run->log, cubin);
  return cubin;
}

FailureOr<std::string> mlir::attn::disassemble(MLIRContext *context,
                                               const Cubin &cubin) {
  Location nowhere = UnknownLoc::get(context);
  FailureOr<SmallVector<std::string>> tools =
      findTools(nowhere, "nvdisasm", /*choice=*/"");
  if (failed(tools))
    return failure();
  FailureOr<ToolRun> run =
      runTool(nowhere, tools->front(), {"--print-code", "--print-line-info"},
              cubin.bytes);
  if (failed(run))
    return failure();
  if (run->status)
    return emitError(nowhere, "nvdisasm failed: ")
           << StringRef(run->log).trim();
  return std::move(run->output);
}
