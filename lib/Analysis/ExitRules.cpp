//===- ExitRules.cpp - What must hold when a kernel ends ------------------===//

#include "Machine.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::protocol;
using llvm::formatv;

bool Machine::checkCursorsAtExit() {
  auto getOp = [&](size_t cursor) {
    const Actor &actor = program->actors[program->cursors[cursor].actor];
    return llvm::find_if(llvm::reverse(actor.code),
                         [&](const Instruction &i) {
                           return i.opcode == Instruction::Take &&
                                  i.cursor == int(cursor);
                         })
        ->source.op;
  };
  auto describeSteps = [&](size_t number) {
    const Cursor &cursor = program->cursors[number];
    int taken = cursors[number].taken;
    return formatv("{0} {1} {2} slot{3}", program->describeActor(cursor.actor),
                   cursor.produces ? "acquires" : "waits for", taken,
                   taken == 1 ? "" : "s")
        .str();
  };

  std::vector<std::optional<size_t>> firstOnRing(program->rings);
  for (auto [number, cursor] : llvm::enumerate(program->cursors)) {
    if (cursors[number].held || (cursors[number].taken && cursor.produces &&
                                 !cursor.signals && cursor.awaited < 0)) {
      fault.emplace().finding = {
          getOp(number),
          formatv("{0} ends with a slot of {1} that it has not {2}",
                  program->describeActor(cursor.actor),
                  quoteName(cursor.pipeline),
                  cursor.produces ? "committed" : "released")};
      return false;
    }
    std::optional<size_t> &first = firstOnRing[cursor.ring];
    if (!first)
      first = number;
    if (cursors[*first].taken == cursors[number].taken)
      continue;
    fault.emplace().finding = {
        getOp(*first),
        formatv("roles disagree on {0}: {1}, but {2}",
                quoteName(cursor.pipeline), describeSteps(*first),
                describeSteps(number)),
        {{getOp(number), describeSteps(number) + " in all"}}};
    return false;
  }
  return true;
}

bool Machine::checkWorkAtExit() {
  // The kernel's exit code has producers wait for releases `by mma`.
  for (const Cursor &releaser : program->cursors) {
    if (releaser.produces || !releaser.byMma)
      continue;
    for (const Cursor &cursor : program->cursors)
      if (cursor.produces && cursor.ring == releaser.ring)
        for (int slot = 0; slot < cursor.slots; ++slot)
          history.learn(cursor.actor,
                        Knowers::lastPhase(program->getBarrier(
                            cursor.awaited, cursor.firstSlot + slot,
                            program->actors[cursor.actor].cta)));
  }

  for (const Event &event : history.getEvents()) {
    bool isSignal = event.kind == Event::MmaSignalled;
    if (event.knowers.getWholeActors() ||
        (!isSignal && event.access != Access::CopyIn &&
         event.access < Access::MmaRead))
      continue;
    fault.emplace().finding = {
        event.origin->source.op,
        formatv("{0} starts {1}, which may still be in flight when the "
                "kernel ends",
                program->describeActor(event.actor),
                isSignal
                    ? "a signal to " + program->describeBarrier(event.subject)
                    : Program::describeAccess(*event.origin))};
    return false;
  }
  return true;
}
