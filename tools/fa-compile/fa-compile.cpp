//===- fa-compile.cpp - From attention or kernels to PTX and cubin --------===//

#include "../Tools.h"
#include "attn/Pipeline.h"
#include "attn/Target/Report.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/SourceMgr.h"

#include <filesystem>

using namespace mlir;
using namespace mlir::attn;
namespace cl = llvm::cl;

namespace {
enum class Form : uint8_t {
  Kernel,
  NVVM,
  Manifest,
  LLVM,
  PTX,
  Cubin,
  SASS,
  Report
};

struct Options {
  cl::OptionCategory category{"fa-compile options"};
  cl::opt<std::string> input{cl::Positional, cl::Required, cl::cat(category),
                             cl::desc("<MLIR text or bytecode, or ->")};
  cl::opt<std::string> target{
      "target", cl::cat(category), cl::value_desc("chip"),
      cl::desc("sm_100a, sm_103a or sm_90a (default: the kernels' own, or "
               "sm_100a)")};
  cl::opt<Form> emit{
      "emit", cl::cat(category), cl::desc("What to write (default: ptx)"),
      cl::init(Form::PTX),
      cl::values(
          clEnumValN(Form::Kernel, "kernel", "The expanded attn.kernel ops"),
          clEnumValN(Form::NVVM, "nvvm", "The NVVM and LLVM dialects"),
          clEnumValN(Form::Manifest, "manifest", "The launch plan, as JSON"),
          clEnumValN(Form::LLVM, "llvm", "Optimised LLVM IR"),
          clEnumValN(Form::PTX, "ptx", "PTX"),
          clEnumValN(Form::Cubin, "cubin", "Machine code, by ptxas"),
          clEnumValN(Form::SASS, "sass", "Its listing, by nvdisasm"))};
  cl::opt<std::string> output{"o", cl::cat(category), cl::value_desc("file"),
                              cl::desc("Where (default: standard output)")};
  cl::opt<std::string> manifest{"manifest", cl::cat(category),
                                cl::value_desc("file"),
                                cl::desc("Also write the manifest")};
  cl::opt<std::string> ptx{"ptx", cl::cat(category), cl::value_desc("file"),
                           cl::desc("Also write the PTX")};
  cl::opt<std::string> report{
      "report", cl::cat(category), cl::value_desc("file"),
      cl::desc("Also write an HTML page of each kernel's memory, roles, "
               "pipelines, registers and protocol verdict")};
  cl::opt<std::string> ptxas{
      "ptxas", cl::cat(category), cl::value_desc("program"),
      cl::desc("The assembler (default: ATTN_PTXAS, or the one on PATH)")};
  cl::opt<std::string> schedule{"schedule", cl::cat(category),
                                cl::value_desc("key=value ..."),
                                cl::desc("Tuning parameters of the schedule")};
  cl::opt<bool> allowUndecided{
      "allow-undecided", cl::cat(category),
      cl::desc("Only warn of a kernel that is neither proved nor refuted")};
  cl::opt<bool> skipProtocolCheck{
      "skip-protocol-check", cl::cat(category),
      cl::desc("Compile kernels even if they are known to hang or race")};
};

/// Makes each form that was asked for, and writes them only if all succeed.
class Compilation {
public:
  Compilation(const Options &options, MLIRContext &context)
      : options(options), context(context) {
    request(options.emit, "-o",
            options.output.empty() ? "-" : options.output.c_str());
    request(Form::Manifest, "--manifest", options.manifest);
    request(Form::PTX, "--ptx", options.ptx);
    request(Form::Report, "--report", options.report);
  }

  LogicalResult run(llvm::SourceMgr &sources);

private:
  struct Output {
    Form form;
    StringRef flag;
    std::string path;
    std::optional<std::string> contents;
  };

  void request(Form form, StringRef flag, StringRef path) {
    if (!path.empty())
      outputs.push_back({form, flag, path.str()});
  }
  bool wants(Form form) const {
    return llvm::any_of(outputs, [&](auto &out) { return out.form == form; });
  }
  /// The report shows whatever the other outputs have needed.
  bool isDone() const {
    return llvm::all_of(outputs, [](const Output &out) {
      return out.contents || out.form == Form::Report;
    });
  }
  void provide(Form form, StringRef contents) {
    for (Output &output : outputs)
      if (output.form == form)
        output.contents = contents;
  }
  void providePrinted(Form form, ModuleOp module);
  InFlightDiagnostic fail(const Twine &message) {
    return emitError(UnknownLoc::get(&context), message);
  }

  LogicalResult runPasses(ModuleOp module,
                          function_ref<void(OpPassManager &)> build);
  LogicalResult compile(ModuleOp module);
  LogicalResult generateCode(ModuleOp module);
  void provideReport();
  LogicalResult verifyOutputsDiffer();
  LogicalResult writeOutputs();

  const Options &options;
  MLIRContext &context;
  SmallVector<Output> outputs;

  // For the report. Lowering keeps the kernels in order, and adds its own last.
  OwningOpRef<ModuleOp> expanded;
  SmallVector<KernelUsage> usage;
  SmallVector<std::string> warnings;
};
} // namespace

void Compilation::providePrinted(Form form, ModuleOp module) {
  if (!wants(form))
    return;
  std::string text;
  llvm::raw_string_ostream out(text);
  module.print(out, OpPrintingFlags().assumeVerified());
  provide(form, StringRef(text).rtrim().str() + "\n");
}

LogicalResult
Compilation::runPasses(ModuleOp module,
                       function_ref<void(OpPassManager &)> build) {
  PassManager passes(&context);
  if (failed(applyPassManagerCLOptions(passes)))
    return failure();
  applyDefaultTimingPassManagerCLOptions(passes);
  build(passes);
  return passes.run(module);
}

static std::string chooseTarget(ModuleOp module, StringRef given) {
  if (!given.empty())
    return given.str();
  for (KernelOp kernel : module.getOps<KernelOp>())
    if (kernel.getTarget())
      return stringifyTarget(*kernel.getTarget()).str();
  return ExpandPassOptions().target;
}

LogicalResult Compilation::compile(ModuleOp module) {
  ExpandPassOptions expansion{chooseTarget(module, options.target),
                              options.schedule};
  if (failed(runPasses(module, [&](OpPassManager &passes) {
        buildExpansionPipeline(passes, expansion);
      })))
    return failure();
  providePrinted(Form::Kernel, module);
  if (wants(Form::Report))
    expanded = module.clone();
  else if (isDone())
    return success();

  if (failed(runPasses(module, [&](OpPassManager &passes) {
        buildLoweringPipeline(passes, !options.skipProtocolCheck,
                              options.allowUndecided);
      })))
    return failure();
  providePrinted(Form::NVVM, module);
  if (auto manifest = module->getAttrOfType<StringAttr>(kManifestAttrName))
    provide(Form::Manifest, manifest);
  else if (wants(Form::Manifest))
    return emitError(module.getLoc(), "a manifest needs a func.func that "
                                      "launches the kernels");
  return generateCode(module);
}

LogicalResult Compilation::generateCode(ModuleOp module) {
  if (wants(Form::LLVM)) {
    OwningOpRef<ModuleOp> copy = module.clone();
    FailureOr<std::string> text = translateToLLVMIR(*copy);
    if (failed(text))
      return failure();
    provide(Form::LLVM, *text);
  }
  if (isDone())
    return success();

  FailureOr<std::string> ptx = translateToPTX(module);
  if (failed(ptx))
    return failure();
  provide(Form::PTX, *ptx);
  if (isDone())
    return success();

  FailureOr<Cubin> cubin = assemble(module, *ptx, options.ptxas);
  if (failed(cubin))
    return failure();
  provide(Form::Cubin, cubin->bytes);
  for (auto function : module.getOps<LLVM::LLVMFuncOp>())
    if (!function.isExternal())
      usage.push_back(cubin->kernels.lookup(function.getName()));
  if (!wants(Form::SASS))
    return success();

  FailureOr<std::string> sass = disassemble(&context, *cubin);
  if (succeeded(sass))
    provide(Form::SASS, *sass);
  return sass;
}

void Compilation::provideReport() {
  SmallVector<KernelReport> kernels;
  for (auto [number, kernel] : llvm::enumerate(expanded->getOps<KernelOp>())) {
    kernels.push_back({kernel, options.skipProtocolCheck
                                   ? std::nullopt
                                   : std::optional(checkProtocol(kernel))});
    if (number < usage.size())
      kernels.back().usage = usage[number];
  }
  provide(Form::Report, writeReport(options.input, kernels, warnings));
}

/// Where a file would be made, even if `path` is a link that leads nowhere yet.
static std::filesystem::path resolve(std::filesystem::path path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  for (int links = 0; links < kMostLinks && is_symlink(path, error); ++links)
    path = path.parent_path() / read_symlink(path, error);
  std::filesystem::path full = weakly_canonical(absolute(path, error), error);
  return error ? path : full;
}

/// Whether writing to one would destroy the other. Devices and pipes are safe.
static bool isSameFile(const std::string &a, const std::string &b) {
  namespace fs = llvm::sys::fs;
  if (fs::exists(a))
    return fs::is_regular_file(a) && fs::equivalent(a, b);
  return resolve(a) == resolve(b);
}

LogicalResult Compilation::verifyOutputsDiffer() {
  auto getFile = [](const Output &output) {
    return output.path == "-" ? "/dev/stdout" : output.path;
  };
  std::string input = options.input;
  for (auto [number, output] : llvm::enumerate(outputs)) {
    std::string file = getFile(output);
    if (isSameFile(input == "-" ? "/dev/stdin" : input, file))
      return fail(output.flag + " names the input, '" + file + "'");
    for (const Output &other : ArrayRef(outputs).take_front(number))
      if ((output.path != "-" || other.path != "-") &&
          isSameFile(getFile(other), file))
        return fail(other.flag + " and " + output.flag +
                    " name the same file, '" + file + "'");
  }
  return success();
}

// Files are written under other names and renamed last, so that a failure
// leaves what was there. Devices, pipes and links are written in place.
LogicalResult Compilation::writeOutputs() {
  namespace fs = llvm::sys::fs;
  auto refuse = [&](StringRef path, std::error_code error) {
    return fail("cannot write '" + path + "': " + error.message());
  };
  auto write = [](StringRef path, StringRef contents) {
    std::error_code error;
    llvm::raw_fd_ostream out(path, error);
    if (!error) {
      (out << contents).flush();
      error = out.error();
      out.clear_error();
    }
    return error;
  };

  SmallVector<SmallString<0>> drafts(outputs.size());
  llvm::scope_exit cleanUp([&] {
    for (StringRef draft : drafts)
      (void)fs::remove(draft);
  });
  for (auto [output, draft] : llvm::zip(outputs, drafts)) {
    fs::file_type type = fs::get_file_type(output.path, /*Follow=*/false);
    if (type == fs::file_type::directory_file)
      return refuse(output.path, make_error_code(std::errc::is_a_directory));
    if (output.path == "-" || type == fs::file_type::symlink_file ||
        (fs::exists(output.path) && type != fs::file_type::regular_file))
      continue;
    draft = output.path + ".part" +
            std::to_string(llvm::sys::Process::getProcessId());
    if (std::error_code error = write(draft, *output.contents))
      return refuse(output.path, error);
  }
  for (auto [output, draft] : llvm::zip(outputs, drafts))
    if (draft.empty())
      if (std::error_code error = write(output.path, *output.contents))
        return refuse(output.path, error);
  for (auto [output, draft] : llvm::zip(outputs, drafts))
    if (!draft.empty())
      if (std::error_code error = fs::rename(draft, output.path))
        return refuse(output.path, error);
  return success();
}

LogicalResult Compilation::run(llvm::SourceMgr &sources) {
  if (!options.target.empty() && !symbolizeTarget(options.target))
    return fail("unsupported: target '" + options.target +
                "'; expected sm_90a, sm_100a or sm_103a");
  if (options.emit == Form::Cubin && options.output.empty())
    return fail("a cubin is not text; say where to write it with -o");
  if (failed(verifyOutputsDiffer()))
    return failure();

  std::unique_ptr<llvm::MemoryBuffer> input =
      readInput(&context, options.input);
  if (!input)
    return failure();
  exitOnSyntaxError(context.getDialectRegistry(), *input);
  sources.AddNewSourceBuffer(std::move(input), SMLoc());
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &context);
  ScopedDiagnosticHandler recorder(&context, [&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Warning)
      warnings.push_back(diagnostic.str());
    return failure();
  });
  if (!module || failed(compile(*module)))
    return failure();
  if (expanded)
    provideReport();
  return writeOutputs();
}

int faCompileMain(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  Options options;
  registerAsmPrinterCLOptions();
  registerPassManagerCLOptions();
  registerDefaultTimingManagerCLOptions();
  cl::HideUnrelatedOptions(options.category);
  cl::SetVersionPrinter([](raw_ostream &out) {
    out << "fa-compile " ATTN_VERSION " (LLVM " LLVM_VERSION_STRING ")\n";
  });
  cl::ParseCommandLineOptions(
      argc, argv,
      "Compiles attn.attention and attn.kernel ops.\n\nExit status: 1 for bad "
      "input, 2 for valid input that is not supported.\n");

  DialectRegistry registry;
  registerDialects(registry);
  registerTranslations(registry);
  MLIRContext context(registry);
  context.printOpOnDiagnostic(false);

  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler printer(sources, &context);
  bool unsupported = false;
  ScopedDiagnosticHandler watcher(&context, [&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
      unsupported |= diagnostic.str().starts_with("unsupported: ");
    if (!isa<UnknownLoc>(diagnostic.getLocation()) ||
        diagnostic.getSeverity() != DiagnosticSeverity::Error)
      return failure();
    llvm::errs() << "fa-compile: error: " << diagnostic << "\n";
    return success();
  });
  if (succeeded(Compilation(options, context).run(sources)))
    return 0;
  return unsupported ? 2 : 1;
}
