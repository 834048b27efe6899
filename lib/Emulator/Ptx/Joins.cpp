//===- Joins.cpp - Where divergent lanes meet again -----------------------===//

#include "Ptx/Flow.h"

#include "llvm/ADT/STLExtras.h"

namespace attn::emulator {

namespace {

/// The instructions of a kernel as a graph, with one more node for its end.
class FlowGraph {
public:
  explicit FlowGraph(const Kernel &kernel)
      : end(kernel.code.size()), successors(end + 1), predecessors(end + 1) {
    for (uint32_t pc = 0; pc < end; ++pc) {
      const Instruction &instruction = kernel.code[pc];
      for (uint32_t target : instruction.targets)
        connect(pc, target);
      // Lanes that trap or leave early need not be waited for.
      if (instruction.guard || instruction.effect < Effect::Branch ||
          instruction.effect > Effect::Trap)
        connect(pc, pc + 1);
      else if (instruction.effect == Effect::Exit)
        connect(pc, end);
    }
  }

  /// The nodes that reach the end, in post-order of a walk back from it.
  std::vector<uint32_t> walkBack() const {
    std::vector<uint32_t> order;
    std::vector<bool> seen(end + 1);
    std::vector<std::pair<uint32_t, size_t>> stack = {{end, 0}};
    while (!stack.empty()) {
      auto [node, edge] = stack.back();
      if (edge == predecessors[node].size()) {
        order.push_back(node);
        stack.pop_back();
        continue;
      }
      ++stack.back().second;
      if (uint32_t from = predecessors[node][edge]; !seen[from]) {
        seen[from] = true;
        stack.emplace_back(from, 0);
      }
    }
    return order;
  }

  uint32_t end;
  std::vector<SmallVector<uint32_t, 2>> successors, predecessors;

private:
  void connect(uint32_t from, uint32_t to) {
    successors[from].push_back(to);
    predecessors[to].push_back(from);
  }
};

} // namespace

// Cooper, Harvey and Kennedy's algorithm. Joins only make the order of lanes
// more like a GPU's, so a graph contrived to be slow goes without them.
void findJoins(Kernel &kernel) {
  FlowGraph graph(kernel);
  std::vector<uint32_t> order = graph.walkBack();
  std::vector<uint32_t> rank(graph.end + 1), parent(graph.end + 1, noPc);
  for (uint32_t i = 0; i < order.size(); ++i)
    rank[order[i]] = i;
  parent[graph.end] = graph.end;

  int64_t budget = int64_t(1) << 27;
  auto meet = [&](uint32_t a, uint32_t b) {
    for (; a != b; --budget)
      rank[a] < rank[b] ? a = parent[a] : b = parent[b];
    return a;
  };
  for (bool changed = true; std::exchange(changed, false);)
    for (uint32_t node : llvm::drop_begin(llvm::reverse(order))) {
      uint32_t common = noPc;
      for (uint32_t successor : graph.successors[node]) {
        if (--budget < 0)
          return;
        if (parent[successor] != noPc)
          common = common == noPc ? successor : meet(common, successor);
      }
      changed |= std::exchange(parent[node], common) != common;
    }
  for (uint32_t pc = 0; pc < graph.end; ++pc)
    if (parent[pc] != graph.end)
      kernel.code[pc].join = parent[pc];
}

} // namespace attn::emulator
