//===- Machine.cpp - Runs the actors of one cluster -----------------------===//

#include "Machine.h"
#include "Extraction.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::protocol;

Machine::Machine(Program &program)
    : program(&program), cursors(program.cursors.size()),
      barriers(program.ctas * program.barriersPerCta) {
  for (const Actor &actor : program.actors)
    actors.emplace_back().registers.resize(actor.registers);
}

Machine::Outcome Machine::run(Integers &integers, int64_t &budget) {
  BitVector stopped(actors.size());
  for (int64_t before = -1; std::exchange(before, progress) != progress;) {
    for (int actor = 0; actor < int(actors.size()); ++actor) {
      Step last = Step::Done;
      while (last == Step::Done && !stopped[actor] && !isFinished(actor) &&
             !actors[actor].isParked) {
        if (--budget < 0)
          return Outcome::OutOfSteps;
        last = step(actor, integers);
        progress += last == Step::Done;
      }
      if (last == Step::Faulted)
        return Outcome::Faulted;
      if (last == Step::Stopped)
        stopped.set(actor);
    }
  }
  if (stopped.any())
    return Outcome::Stopped;
  if (!llvm::all_of(llvm::seq<int>(actors.size()),
                    [&](int actor) { return isFinished(actor); })) {
    failDeadlock();
    return Outcome::Faulted;
  }
  return checkCursorsAtExit() && checkWorkAtExit() ? Outcome::Finished
                                                   : Outcome::Faulted;
}

Machine::Register Machine::read(int actor, Operand operand) const {
  Register result;
  if (operand.reg != Operand::kNoRegister)
    result = actors[actor].registers[operand.reg];
  result.value += operand.offset;
  return result;
}

Machine::Step Machine::step(int actor, Integers &integers) {
  const Instruction &instruction = getInstruction(actor);
  ActorState &state = actors[actor];
  Step result = Step::Done;
  switch (instruction.opcode) {
  case Instruction::Branch: {
    std::optional<bool> holds = instruction.index.isConstant()
                                    ? instruction.index.offset != 0
                                    : integers.test(instruction.index);
    if (!holds)
      return Step::Stopped;
    state.position += *holds ? 1 : instruction.number;
    return Step::Done;
  }
  case Instruction::Assign:
    return assign(actor, instruction, integers);
  case Instruction::Loop:
    if (!integers.enterLoop(actor, instruction))
      return Step::Stopped;
    break;
  case Instruction::Move: {
    SmallVector<Register> values;
    for (auto [reg, source] : instruction.moves)
      values.push_back(read(actor, source));
    for (auto [move, value] : llvm::zip_equal(instruction.moves, values))
      state.registers[move.first] = value;
    break;
  }
  case Instruction::Stage:
  case Instruction::Slice:
    result = select(actor, instruction, integers);
    break;
  case Instruction::Take:
    result = take(actor, instruction);
    break;
  case Instruction::Arrive:
  case Instruction::Expect:
  case Instruction::Await:
  case Instruction::Load:
  case Instruction::Meet:
    result = useBarrier(actor, instruction, integers);
    break;
  case Instruction::Sync:
    history.sync(actor);
    break;
  case Instruction::Touch: {
    int cta = program->actors[actor].cta;
    result = touch(actor, cta);
    if (result == Step::Done && instruction.access >= Access::MmaRead &&
        program->kernel.getPair())
      result = touch(actor, cta ^ 1);
    break;
  }
  case Instruction::MatchOperands:
    result = matchOperands(actor, instruction);
    break;
  case Instruction::Require: {
    std::optional<bool> holds = integers.test(instruction.index);
    if (!holds)
      return Step::Stopped;
    if (!*holds)
      return fail(actor,
                  "reads outside its tile of " +
                      Program::describeStorage(instruction.source.storage));
    break;
  }
  case Instruction::StartGroup:
    history.startGroup(actor, instruction.access,
                       program->actors[actor].mostPending);
    break;
  case Instruction::Finish:
    history.finish(*program, actor, instruction);
    break;
  case Instruction::Converge:
    history.converge(actor, instruction.depth);
    break;
  }
  state.position += result == Step::Done && !state.isParked;
  return result;
}

Machine::Step Machine::assign(int actor, const Instruction &instruction,
                              Integers &integers) {
  bool isShared = program->terms.isShared(instruction.index.atom);
  for (int other = 0; isShared && other < int(actors.size()); ++other) {
    if (isFinished(other))
      return Step::Blocked;
    const Instruction &theirs = getInstruction(other);
    if (theirs.opcode != Instruction::Assign ||
        theirs.index != instruction.index || theirs.value != instruction.value)
      return Step::Blocked;
  }
  if (!integers.assign(instruction.index, instruction.value))
    return Step::Stopped;
  for (int other = 0; other < int(actors.size()); ++other)
    actors[other].position += isShared || other == actor;
  return Step::Done;
}

Machine::Step Machine::select(int actor, const Instruction &instruction,
                              Integers &integers) {
  std::optional<Interval> index, offset;
  if (instruction.cursor >= 0) {
    const Cursor &cursor = program->cursors[instruction.cursor];
    int slot = read(actor, instruction.slot).value % cursor.slots;
    index = Interval::point((cursor.firstSlot + slot) / cursor.substages);
  } else if (!(index = integers.pin(instruction.index))) {
    return Step::Stopped;
  }

  bool isExact = index->isPoint();
  if (instruction.opcode == Instruction::Slice) {
    std::optional<Interval> column = integers.pin(instruction.value);
    if (!column)
      return Step::Stopped;
    isExact &= column->isPoint();
    offset =
        getSliceOffset(cast<SliceOp>(instruction.source.op), *index, *column);
  } else {
    Type type = program->footprints.getStorageType(instruction.shape);
    if (index->low >= 0 && index->high < getStageCount(type) &&
        (isExact || isa<SmemType>(type)))
      offset = Interval{getStageOffset(type, index->low),
                        getStageOffset(type, index->high)};
  }

  // Only an access is at fault, for these ops may be hoisted out of a guard.
  Register tile = read(actor, instruction.tile);
  if (!offset)
    tile = {.value = isExact, .slack = Register::kOutOfBounds};
  else if (tile.slack != Register::kOutOfBounds)
    tile = {.value = int(tile.value + offset->low),
            .slack = int(tile.slack + offset->high - offset->low)};
  actors[actor].registers[instruction.result] = tile;
  return Step::Done;
}

Machine::Step Machine::touch(int actor, int cta, int signalled) {
  const Instruction &instruction = getInstruction(actor);
  Register tile = read(actor, instruction.tile);
  if (tile.slack == Register::kOutOfBounds)
    return fail(actor,
                "accesses a stage or slice that lies outside " +
                    Program::describeStorage(instruction.source.storage),
                /*isCertain=*/tile.value != instruction.tile.offset);

  Access access = instruction.access;
  bool isAwaited = access == Access::TmemWrite || access == Access::CopyOut ||
                   access == Access::WgmmaRead;
  Event event = {.access = access,
                 .actor = uint8_t(actor),
                 .cta = uint8_t(cta),
                 .age = isAwaited ? int8_t(0) : Event::kNotInFlight,
                 .isLocal = access <= Access::TmemRead,
                 .isShare = access == Access::CopyIn && instruction.number,
                 .depth = instruction.depth,
                 .subject = program->footprints.get(instruction.shape,
                                                    tile.value, tile.slack),
                 .origin = &instruction};
  if (signalled >= 0)
    event.knowers.add(Knowers::nextPhase(signalled));
  if (const Event *earlier = history.access(*program, event))
    return failRace(actor, *earlier,
                    program->footprints.isExact(earlier->subject) &&
                        program->footprints.isExact(event.subject));
  return Step::Done;
}

Machine::Step Machine::matchOperands(int actor,
                                     const Instruction &instruction) {
  Register a = read(actor, instruction.tile);
  Register accumulator = read(actor, instruction.other);
  Value input = instruction.source.storage;
  std::string start = (cast<TmemType>(input.getType()).getScales()
                           ? "starts an MMA whose tile of scales in "
                           : "starts an MMA whose A in ") +
                      Program::describeStorage(input);
  if (a.value / kTmemLaneSet != accumulator.value / kTmemLaneSet)
    return fail(actor, start + " lies in other lanes than its accumulator; odd "
                               "stages of 64 rows lie 16 lanes up");
  Footprints &footprints = program->footprints;
  int operand = footprints.get(instruction.shape, a.value, a.slack);
  int result =
      footprints.get(instruction.number, accumulator.value, accumulator.slack);
  if (footprints.compare(operand, result).any)
    return fail(actor, start + " overlaps its accumulator",
                /*isCertain=*/!a.slack && !accumulator.slack);
  return Step::Done;
}

Machine::Step Machine::take(int actor, const Instruction &instruction) {
  const Cursor &cursor = program->cursors[instruction.cursor];
  CursorState &state = cursors[instruction.cursor];
  int slot = state.taken % cursor.slots;
  if (cursor.awaited >= 0) {
    int barrier = program->getBarrier(cursor.awaited, cursor.firstSlot + slot,
                                      program->actors[actor].cta);
    int phase = state.taken / cursor.slots - cursor.produces;
    if (barriers[barrier].phase > phase + 1)
      return fail(actor, "waits for " + program->describeBarrier(barrier) +
                             ", which may already be a lap further");
    if (barriers[barrier].phase <= phase) {
      actors[actor].awaited = barrier;
      return Step::Blocked;
    }
    if (Step result = await(actor, barrier, phase & 1); result != Step::Done)
      return result;
  }
  if (state.held >> slot & 1)
    return fail(actor, "comes round " + quoteName(cursor.pipeline) +
                           " to a slot that it has not " +
                           (cursor.produces ? "committed" : "released"));
  state.held |= uint64_t(cursor.signals) << slot;
  actors[actor].registers[instruction.result] = {.value = state.taken++,
                                                 .cursor = instruction.cursor};
  return Step::Done;
}

Machine::Step Machine::await(int actor, int barrier, int parity) {
  if ((barriers[barrier].phase & 1) == parity) {
    actors[actor].awaited = barrier;
    return Step::Blocked;
  }
  if (history.findUnknown(Event::EarlierPhaseEnded, barrier,
                          Knowers::allWarps(actor)))
    return fail(actor, "may pass " + program->describeBarrier(barrier) +
                           " on an older phase of the same parity");
  history.learn(actor, Knowers::lastPhase(barrier));
  history.add(*program, {.kind = Event::WaitPassed,
                         .actor = uint8_t(actor),
                         .isLocal = true,
                         .subject = barrier,
                         .origin = &getInstruction(actor)});
  return Step::Done;
}

llvm::iota_range<int> Machine::getAudience(int actor) const {
  const Instruction &instruction = getInstruction(actor);
  const BarrierArray &array = program->arrays[instruction.barriers];
  int cta = program->actors[actor].cta;
  if (array.scope == Scope::Pair)
    return llvm::seq(cta & ~1, (cta & ~1) + (instruction.byMma ? 2 : 1));
  if (array.scope == Scope::Cluster && array.kind != BarrierArray::Full)
    return llvm::seq(0, program->ctas);
  return llvm::seq(cta, cta + 1);
}

int Machine::getByteCounter(int actor, int cta) const {
  Scope scope = program->arrays[getInstruction(actor).barriers].scope;
  return scope == Scope::Pair ? cta & ~1 : cta;
}

Machine::Step Machine::useBarrier(int actor, const Instruction &instruction,
                                  Integers &integers) {
  const BarrierArray &array = program->arrays[instruction.barriers];
  std::optional<Interval> value = integers.pin(instruction.value);
  std::optional<Interval> pinned =
      value ? integers.pin(instruction.index) : value;
  if (!pinned)
    return Step::Stopped;
  if (!value->isPoint() || !pinned->isPoint())
    return fail(actor,
                "uses " + quoteName(array.declaration) +
                    " with an operand that has too many possible values",
                /*isCertain=*/false);
  if (pinned->low < 0 || pinned->low >= array.count)
    return fail(actor, "uses barrier " + Twine(pinned->low) + " of " +
                           quoteName(array.declaration) + ", which has " +
                           Twine(array.count));

  int index = pinned->low;
  std::optional<int> phase;
  if (instruction.cursor >= 0) {
    const Cursor &cursor = program->cursors[instruction.cursor];
    CursorState &state = cursors[instruction.cursor];
    int number = read(actor, instruction.slot).value;
    uint64_t bit = uint64_t(1) << number % cursor.slots;
    if (cursor.signals &&
        (!(state.held & bit) || state.taken - number > cursor.slots))
      return fail(actor, "has already " +
                             Twine(cursor.produces ? "committed" : "released") +
                             " this slot of " + quoteName(cursor.pipeline));
    if (instruction.opcode == Instruction::Arrive)
      state.held &= ~bit;
    index = cursor.firstSlot + number % cursor.slots;
    phase = number / cursor.slots;
  }

  int cta = program->actors[actor].cta;
  auto barrierIn = [&](int rank) {
    return program->getBarrier(instruction.barriers, index, rank);
  };
  if (instruction.opcode == Instruction::Await)
    return await(actor, barrierIn(cta), value->low);
  if (instruction.opcode == Instruction::Meet)
    return meet(actor, barrierIn(cta));
  if (instruction.opcode == Instruction::Load)
    return load(actor, index, phase);
  if (instruction.opcode == Instruction::Expect)
    return announce(actor, barrierIn(getByteCounter(actor, cta)), phase,
                    value->low);

  if (instruction.number && (value->low < 0 || value->low >= program->ctas))
    return fail(actor, "signals CTA " + Twine(value->low) +
                           " of a cluster of " + Twine(program->ctas));
  if (instruction.number)
    return arrive(actor, barrierIn(value->low), phase);
  for (int rank : getAudience(actor))
    if (arrive(actor, barrierIn(rank), phase) != Step::Done)
      return Step::Faulted;
  return Step::Done;
}

/// Checks that a signal cannot land in an earlier phase than it does here.
Machine::Step Machine::checkTurn(int actor, int barrier,
                                 std::optional<int> phase, bool allWarps) {
  int knower = allWarps ? Knowers::allWarps(actor) : Knowers::firstWarp(actor);
  if (phase && *phase < barriers[barrier].phase)
    return fail(actor, "signals " + program->describeBarrier(barrier) +
                           " for a phase that may have ended without it");
  const Event *ended = history.findUnknown(Event::PhaseEnded, barrier, knower);
  if (!ended && (!phase || *phase == barriers[barrier].phase))
    return Step::Done;
  fail(actor, "signals " + program->describeBarrier(barrier) +
                  ", but nothing makes it wait until the previous phase has "
                  "ended");
  if (ended)
    fault->finding.notes.push_back(
        {ended->origin->source.op, "the previous phase ends with this"});
  return Step::Faulted;
}

Machine::Step Machine::endPhaseIfComplete(int actor, int barrier) {
  BarrierState &state = barriers[barrier];
  const BarrierArray &array = program->getArrayOf(barrier);
  if (!state.arrived || state.arrived < array.arrivals)
    return Step::Done;
  if (const Event *late = history.find(Event::BytesAnnounced, barrier)) {
    fail(actor, "may end a phase of " + program->describeBarrier(barrier) +
                    " before its bytes are announced");
    return addNote(*late, "announces bytes here, and does not arrive after it");
  }
  if (state.announcedBytes != state.landedBytes)
    return Step::Done;
  if (const Event *slow = history.findUnknown(Event::WaitPassed, barrier,
                                              Knowers::nextPhase(barrier))) {
    fail(actor, "may end a phase of " + program->describeBarrier(barrier) +
                    " while " + program->describeActor(slow->actor) +
                    " has yet to see the previous one");
    return addNote(*slow, "waits here, and would miss its phase");
  }
  history.endPhase(barrier, array.kind == BarrierArray::Plain,
                   getInstruction(actor));
  state = {.phase = state.phase + 1};
  return Step::Done;
}

Machine::Step Machine::arrive(int actor, int barrier,
                              std::optional<int> phase) {
  const Instruction &instruction = getInstruction(actor);
  bool byMma = instruction.byMma;
  if (checkTurn(actor, barrier, phase, !byMma) != Step::Done)
    return Step::Faulted;
  int arrivals = byMma ? 1 : program->actors[actor].warps;
  int missing =
      program->getArrayOf(barrier).arrivals - barriers[barrier].arrived;
  if (arrivals > missing)
    return fail(actor, "makes " + Twine(arrivals) + " arrivals on " +
                           program->describeBarrier(barrier) +
                           ", whose phase needs only " + Twine(missing));
  barriers[barrier].arrived += arrivals;

  // A warp's threads meet before it arrives on an mbarrier.
  if (!byMma && arrivals == 1 && instruction.opcode != Instruction::Meet)
    history.sync(actor);
  int knower = Knowers::nextPhase(barrier);
  history.publish(actor, !byMma, knower);
  history.removeKnown(Event::BytesAnnounced, barrier,
                      Knowers::firstWarp(actor));
  if (byMma) {
    history.publishMmas(actor, knower);
    Event signal = {.kind = Event::MmaSignalled,
                    .actor = uint8_t(actor),
                    .subject = barrier,
                    .origin = &instruction};
    signal.knowers.add(knower);
    history.removeKnown(Event::MmaSignalled, barrier,
                        Knowers::lastPhase(barrier));
    history.add(*program, signal);
  }
  return endPhaseIfComplete(actor, barrier);
}

Machine::Step Machine::announce(int actor, int barrier,
                                std::optional<int> phase, int64_t bytes) {
  constexpr int64_t kMostBytes = (1 << 20) - 1;
  if (checkTurn(actor, barrier, phase, /*allWarps=*/false) != Step::Done)
    return Step::Faulted;
  int &announced = barriers[barrier].announcedBytes;
  if (bytes < 0 || announced + bytes > kMostBytes)
    return fail(actor, "makes " + program->describeBarrier(barrier) +
                           " wait for " + Twine(announced + bytes) +
                           " bytes, but it counts from 0 to " +
                           Twine(kMostBytes));
  announced += bytes;
  Event event = {.kind = Event::BytesAnnounced,
                 .actor = uint8_t(actor),
                 .subject = barrier,
                 .origin = &getInstruction(actor)};
  event.knowers.add(Knowers::firstWarp(actor));
  history.removeKnown(event.kind, barrier, Knowers::firstWarp(actor));
  history.add(*program, event);
  return endPhaseIfComplete(actor, barrier);
}

Machine::Step Machine::load(int actor, int index, std::optional<int> phase) {
  const Instruction &instruction = getInstruction(actor);
  int cta = program->actors[actor].cta;
  auto counterOf = [&](int rank) {
    return program->getBarrier(instruction.barriers, index,
                               getByteCounter(actor, rank));
  };
  int bytes = instruction.value.offset;
  if (announce(actor, counterOf(cta), phase, bytes) != Step::Done)
    return Step::Faulted;

  bool isMulticast = instruction.number;
  if (isMulticast) {
    // The slabs are dealt out in turn, so a CTA may get none.
    Type tile = program->footprints.getStorageType(instruction.shape);
    int slabs = cast<SmemType>(tile).getLayout().slabs();
    bytes = bytes / slabs * ((slabs - cta + program->ctas - 1) / program->ctas);
    if (bytes == 0)
      return Step::Done;
  }
  for (int rank :
       isMulticast ? llvm::seq(0, program->ctas) : llvm::seq(cta, cta + 1)) {
    int barrier = counterOf(rank);
    if (touch(actor, rank, barrier) != Step::Done ||
        checkTurn(actor, barrier, phase, instruction.isGather) != Step::Done)
      return Step::Faulted;
    history.publish(actor, /*allWarps=*/false, Knowers::nextPhase(barrier));
    barriers[barrier].landedBytes += bytes;
    if (endPhaseIfComplete(actor, barrier) != Step::Done)
      return Step::Faulted;
  }
  return Step::Done;
}

Machine::Step Machine::meet(int actor, int barrier) {
  int phase = barriers[barrier].phase;
  uint64_t &arrivers = barriers[barrier].arrivers;
  if (arrivers >> actor & 1)
    return fail(actor, "arrives twice in one round of " +
                           program->describeBarrier(barrier));
  arrivers |= uint64_t(1) << actor;
  if (arrive(actor, barrier, std::nullopt) != Step::Done)
    return Step::Faulted;
  actors[actor].awaited = barrier;
  actors[actor].isParked = getInstruction(actor).number;
  if (barriers[barrier].phase == phase)
    return Step::Done;
  for (auto [number, state] : llvm::enumerate(actors)) {
    if (!state.isParked || state.awaited != barrier)
      continue;
    history.learn(number, Knowers::lastPhase(barrier));
    state.isParked = false;
    state.position += int(number) != actor;
  }
  return Step::Done;
}

std::vector<int>
Machine::getKey(ArrayRef<const BitVector *> liveRegisters) const {
  std::vector<int> key;
  std::vector<int> ringLaps(program->rings, -1), barrierLaps(barriers.size());
  for (auto [cursor, state] : llvm::zip_equal(program->cursors, cursors)) {
    int &laps = ringLaps[cursor.ring];
    if (laps < 0)
      laps = state.taken / cursor.slots;
    key.insert(key.end(), {state.taken - laps * cursor.slots, int(state.held),
                           int(state.held >> 32)});
    // A barrier that nobody waits for cannot get past its first phase.
    for (int slot = 0; cursor.awaited >= 0 && slot < cursor.slots; ++slot)
      barrierLaps[program->getBarrier(cursor.awaited, cursor.firstSlot + slot,
                                      program->actors[cursor.actor].cta)] =
          laps;
  }

  for (auto [barrier, state] : llvm::enumerate(barriers)) {
    BarrierArray::Kind kind = program->getArrayOf(barrier).kind;
    int phase = kind == BarrierArray::Named ? 0
                : kind == BarrierArray::Plain
                    ? state.phase & 1
                    : state.phase - barrierLaps[barrier];
    key.insert(key.end(),
               {phase, state.arrived, state.announcedBytes, state.landedBytes,
                int(state.arrivers), int(state.arrivers >> 32)});
  }

  for (auto [state, live] : llvm::zip_equal(actors, liveRegisters)) {
    key.insert(key.end(),
               {state.position, state.isParked ? state.awaited : -1});
    for (int number : live->set_bits()) {
      Register reg = state.registers[number];
      if (reg.cursor >= 0) {
        const Cursor &cursor = program->cursors[reg.cursor];
        reg.value -= ringLaps[cursor.ring] * cursor.slots;
      }
      key.insert(key.end(), {reg.value, reg.slack});
    }
  }
  return key;
}
