//===- Report.cpp - One HTML page that shows what kernels are made of -----===//

#include "attn/Target/Report.h"
#include "attn/Dialect/IR/KernelResources.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::attn;
using llvm::formatv;

constexpr StringLiteral kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --line: #8886; --edge: #3b7dd8 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62em;
       margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h2 { margin-top: 2em; border-bottom: 2px solid var(--line) }
h3 { margin: 1.6em 0 .4em }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; padding: .2em .7em .2em 0; overflow-wrap: normal;
         border-bottom: 1px solid var(--line) }
code { font-size: 12px }
.scroll { overflow-x: auto }
.map { width: 38%; min-width: 10em }
.track { background: #8882 }
.track div { height: 1.1em; min-width: 2px; background: var(--edge) }
.track .overlay { background: #e08a2e }
svg text { fill: currentColor; font-size: 13px }
svg .note { font-size: 11px; opacity: .75 }
svg .role { stroke: var(--line); stroke-width: 2 }
svg .edge { stroke: var(--edge); stroke-width: 2 }
svg .from { fill: var(--edge) }
svg .to { fill: Canvas; stroke: var(--edge); stroke-width: 2 }
</style>
)";

/// Every name, type and message reaches the page through this.
template <typename Printable>
static std::string escape(const Printable &value) {
  std::string text;
  llvm::raw_string_ostream out(text);
  llvm::printHTMLEscaped(formatv("{0}", value).str(), out);
  return text;
}

static std::string getName(Operation *declaration) {
  return escape(declaration->getAttrOfType<StringAttr>("name").getValue());
}

static void writeList(raw_ostream &out, ArrayRef<std::string> sentences) {
  out << "<ul>\n";
  for (const std::string &sentence : sentences)
    out << "<li>" << escape(sentence) << "</li>\n";
  out << "</ul>\n";
}

//===----------------------------------------------------------------------===//
// Memory and registers
//===----------------------------------------------------------------------===//

static std::string describeContents(Operation *declaration, Span span) {
  if (!isa<SmemRegionOp, TmemTileOp>(declaration))
    return formatv("mbarriers: {0}", span.size / kBarrierBytes);
  std::string text =
      "<code>" + escape(declaration->getResult(0).getType()) + "</code>";
  for (auto [number, overlaid] : llvm::enumerate(declaration->getOperands()))
    text += (number ? ", " : " over ") + getName(overlaid.getDefiningOp());
  return text;
}

static void writeMap(raw_ostream &out, const StoragePlan &plan, bool tmem) {
  double budget = tmem ? kTmemColumns : kSmemBytes;
  if (tmem)
    out << formatv("<h3>Tensor memory: {0} of {1} columns allocated</h3>\n",
                   plan.tmemColumns, kTmemColumns);
  else
    out << formatv("<h3>Shared memory: {0} of {1} bytes</h3>\n", plan.smemBytes,
                   kSmemBytes);
  out << "<div class=scroll><table><tr><th>Name<th>Offset<th>Size<th>Holds"
         "<th class=map>Place\n";
  for (auto [declaration, span] : plan.placement)
    if (isa<TmemTileOp>(declaration) == tmem)
      out << formatv("<tr><td>{0}<td>{1}<td>{2}<td>{3}<td><div class=track>"
                     "<div{4} style=\"margin-left:{5:P};width:{6:P}\"></div>"
                     "</div>\n",
                     getName(declaration), span.offset, span.size,
                     describeContents(declaration, span),
                     declaration->getNumOperands() ? " class=overlay" : "",
                     span.offset / budget, span.size / budget);
  out << "</table></div>\n";
}

static void writeRegisters(raw_ostream &out, const WarpPlan &plan,
                           std::optional<KernelUsage> usage) {
  out << "<h3>Warps and registers</h3>\n<div class=scroll><table><tr><th>Role"
         "<th>First warp<th>Warps<th>Instances<th>Register budget\n";
  for (auto [declared, first] : plan.firstWarp) {
    RoleOp role = declared;
    out << formatv("<tr><td>{0}{1}<td>{2}<td>{3}<td>{4}<td>{5}\n",
                   getName(role), role.getLeader() ? " (leader only)" : "",
                   first, role.getWarps(), role.getInstances(),
                   role.getRegisters().value_or(plan.launchRegisters()));
  }
  out << "</table></div>\n";
  if (usage)
    out << formatv("<p>ptxas launches each thread with {0} registers and "
                   "spills {1} bytes.\n",
                   usage->registers, usage->spilledBytes);
  else
    out << "<p>With <code>--emit cubin</code>, this also shows what ptxas "
           "uses and spills.\n";
}

//===----------------------------------------------------------------------===//
// Who signals whom
//===----------------------------------------------------------------------===//

namespace {
/// The roles at the two ends of a pipeline or barrier.
struct Channel {
  SetVector<Operation *> senders, receivers;
};
} // namespace

static DenseMap<Operation *, Channel> findChannels(KernelOp kernel) {
  DenseMap<Operation *, Channel> channels;
  kernel.walk([&](Operation *op) {
    auto operands = op->getOperands();
    auto barrier = llvm::find_if(operands, [](Value operand) {
      return isa<BarrierType>(operand.getType());
    });
    bool loads = isa<SlotUserOpInterface>(op) && barrier != operands.end();
    bool sends = isa<AcquireOp, BarrierArriveOp, NamedBarrierArriveOp,
                     NamedBarrierSyncOp>(op) ||
                 loads;
    bool receives = isa<WaitOp, BarrierWaitOp, NamedBarrierSyncOp>(op);
    if (!sends && !receives)
      return;
    Value handle = loads ? *barrier : op->getOperand(0);
    Channel &channel = channels[handle.getDefiningOp()];
    RoleOp role = op->getParentOfType<OnOp>().getRoleOp();
    if (sends)
      channel.senders.insert(role);
    if (receives)
      channel.receivers.insert(role);
  });
  return channels;
}

static std::string describeChannel(Operation *declaration) {
  auto pipeline = dyn_cast<PipelineOp>(declaration);
  if (!pipeline)
    return isa<BarrierOp>(declaration) ? "mbarrier" : "named barrier";
  std::string text = formatv("stages = {0}", pipeline.getStages());
  if (pipeline.getSubstages() > 1)
    text += formatv(", substages = {0}", pipeline.getSubstages());
  if (pipeline.getRings() > 1)
    text += formatv(", rings = {0}", pipeline.getRings());
  if (pipeline.getOneWay())
    text += ", one way";
  if (pipeline.getScope() != Scope::CTA)
    text += formatv(", {0}", stringifyScope(pipeline.getScope()));
  return text;
}

/// A column for each role and a row for each channel, so that no edges cross.
static void writeGraph(raw_ostream &out, KernelOp kernel) {
  constexpr int64_t kLabels = 250, kColumn = 110, kHeader = 30, kRow = 38;
  DenseMap<Operation *, Channel> channels = findChannels(kernel);
  auto roles = llvm::to_vector_of<Operation *>(kernel.getOps<RoleOp>());
  auto getX = [&](Operation *role) {
    return kLabels + kColumn / 2 +
           kColumn * (llvm::find(roles, role) - roles.begin());
  };
  int64_t height = kHeader + kRow * channels.size();
  out << formatv("<h3>Roles and pipelines</h3>\n<p>A dot fills or signals, and "
                 "a circle waits.\n<div class=scroll><svg role=img aria-label="
                 "\"Which roles signal which\" width={0} height={1}>\n",
                 kLabels + kColumn * roles.size(), height);
  for (Operation *role : roles)
    out << formatv("<text x={0} y=16 text-anchor=middle>{1}</text><line "
                   "class=role x1={0} x2={0} y1=24 y2={2} />\n",
                   getX(role), getName(role), height);

  int64_t y = kHeader - kRow / 2;
  for (Operation &declaration : kernel.getOps()) {
    if (!channels.contains(&declaration))
      continue;
    y += kRow;
    const auto &[senders, receivers] = channels[&declaration];
    auto ends = llvm::map_to_vector(
        llvm::concat<Operation *const>(senders, receivers), getX);
    out << formatv("<text y={0}>{1}</text><text class=note y={2}>{3}</text>"
                   "<line class=edge x1={4} x2={5} y1={0} y2={0} />\n",
                   y, getName(&declaration), y + 13,
                   describeChannel(&declaration), *llvm::min_element(ends),
                   *llvm::max_element(ends));
    for (Operation *role : receivers)
      out << formatv("<circle class=to cx={0} cy={1} r=9 />\n", getX(role), y);
    for (Operation *role : senders)
      out << formatv("<circle class=from cx={0} cy={1} r=5 />\n", getX(role),
                     y);
  }
  out << "</svg></div>\n";
}

static void writeVerdict(raw_ostream &out,
                         const std::optional<ProtocolReport> &protocol) {
  out << formatv("<h3>Protocol: {0}</h3>\n",
                 protocol ? stringifyVerdict(protocol->verdict)
                          : "not checked");
  if (!protocol)
    return;
  if (protocol->verdict == Verdict::Proved) {
    out << formatv("<p>For any sizes, no role hangs, and none races on shared "
                   "or tensor memory ({0} states). docs/protocol.md lists what "
                   "the proof assumes.\n",
                   protocol->states);
    return;
  }
  SmallVector<std::string> sentences{protocol->finding.message};
  for (const ProtocolFinding &note : protocol->finding.notes)
    sentences.push_back(note.message);
  writeList(out, sentences);
}

static void writeKernel(raw_ostream &out, const KernelReport &report) {
  KernelOp kernel = report.kernel;
  WarpPlan warps(kernel);
  StoragePlan storage = *StoragePlan::compute(kernel);
  out << formatv("<h2>{0}</h2>\n<p>{1}, {2} threads, clusters of {3}{4}\n",
                 escape(kernel.getSymName()),
                 stringifyTarget(*kernel.getTarget()), warps.threads(),
                 kernel.getCluster(), kernel.getPair() ? ", in pairs" : "");
  writeVerdict(out, report.protocol);
  writeGraph(out, kernel);
  writeMap(out, storage, /*tmem=*/false);
  if (storage.tmemColumns)
    writeMap(out, storage, /*tmem=*/true);
  writeRegisters(out, warps, report.usage);
}

std::string attn::writeReport(StringRef title, ArrayRef<KernelReport> kernels,
                              ArrayRef<std::string> warnings) {
  std::string page;
  llvm::raw_string_ostream out(page);
  out << kHead << formatv("<title>{0}</title>\n<h1>{0}</h1>\n", escape(title));
  if (!warnings.empty()) {
    out << "<h2>Warnings</h2>\n";
    writeList(out, warnings);
  }
  for (const KernelReport &kernel : kernels)
    writeKernel(out, kernel);
  out << "</html>\n";
  return page;
}
