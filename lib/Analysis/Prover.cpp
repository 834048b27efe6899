//===- Prover.cpp - Follows a protocol to a fixed point -------------------===//

#include "Prover.h"
#include "Machine.h"
#include "Zone.h"
#include "llvm/Support/FormatVariadic.h"

#include <set>

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::protocol;

namespace {
/// What an actor may still read from one instruction on.
struct Live {
  BitVector rows, registers;
  bool operator==(const Live &) const = default;
};

/// Answers from a zone, and keeps the best of the questions that it cannot.
class SymbolicIntegers : public Integers {
public:
  explicit SymbolicIntegers(Zone zone) : zone(std::move(zone)) {}

  std::optional<bool> test(Term condition) override {
    return ask(zone.test(condition, latest));
  }
  std::optional<Interval> pin(Term index) override {
    if (index.isConstant())
      return Interval::point(index.offset);
    return ask(zone.pin(index, latest));
  }
  bool assign(Term variable, Term value) override {
    return ask(zone.assign(variable, value, latest));
  }

  Zone zone;
  std::optional<Question> question;

private:
  /// Serving the actor that is furthest behind keeps the states few.
  template <typename Answer>
  Answer ask(Answer answer) {
    if (!answer && (!question || zone.isEarlier(latest, *question)))
      question = latest;
    return answer;
  }

  Question latest;
};

struct Precision {
  /// See `Vocabulary::finish`.
  int64_t slack;
  /// Whether states that differ only in these become one.
  bool mergesHistories, mergesZones;
  bool usesSolver = false;
};

class Prover {
public:
  Prover(Program &program, Precision precision);

  Proof run();
  bool isOutOfBudget() const { return budget < 0; }

private:
  /// A point at which every actor is blocked or needs an answer.
  struct State {
    Machine machine;
    Zone zone;
    Question question;
  };

  std::optional<ProtocolFinding> advance(Machine machine, Zone zone);
  std::optional<ProtocolFinding> followAnswers(const State &state);
  void remember(State state);
  bool isFeasible(const Zone &zone);

  Program &program;
  Precision precision;
  Vocabulary vocabulary;
  History::Audience audience;
  std::vector<SymmetricRing> symmetricRings;
  /// By actor and position.
  std::vector<std::vector<Live>> liveness;
  std::deque<State> states;
  std::map<std::vector<int>, SmallVector<size_t>> statesByKey;
  /// The states whose answers have yet to be followed, oldest first.
  std::set<size_t> open;
  int64_t budget = 4'000'000;
};
} // namespace

static Vocabulary collectVocabulary(const Program &program, int64_t slack) {
  Vocabulary vocabulary(program.terms);
  for (const Actor &actor : program.actors) {
    for (const Instruction &instruction : actor.code) {
      if (instruction.opcode == Instruction::Branch ||
          instruction.opcode == Instruction::Require) {
        vocabulary.addCondition(instruction.index);
      } else if (instruction.opcode == Instruction::Assign) {
        vocabulary.addAssignment(instruction.index, instruction.value);
      } else {
        vocabulary.addIndex(instruction.index);
        vocabulary.addIndex(instruction.value);
      }
    }
  }
  vocabulary.finish(slack);
  return vocabulary;
}

static std::vector<Live> findLiveness(const Actor &actor,
                                      const Vocabulary &vocabulary) {
  Live none = {BitVector(vocabulary.size()), BitVector(actor.registers)};
  std::vector<Live> reads(actor.code.size(), none), writes = reads;
  for (auto [instruction, read, written] :
       llvm::zip_equal(actor.code, reads, writes)) {
    auto mark = [](Live &live, int reg) {
      if (reg != Operand::kNoRegister)
        live.registers.set(reg);
    };
    read.rows = vocabulary.rowsOf(instruction.value);
    if (instruction.opcode == Instruction::Assign)
      written.rows = vocabulary.rowsChangedBy(instruction.index);
    else
      read.rows |= vocabulary.rowsOf(instruction.index);
    mark(read, instruction.tile.reg);
    mark(read, instruction.slot.reg);
    mark(read, instruction.other.reg);
    mark(written, instruction.result);
    for (auto [reg, source] : instruction.moves) {
      mark(read, source.reg);
      mark(written, reg);
    }
  }

  std::vector<Live> live(actor.code.size() + 1, none);
  for (bool changed = true; std::exchange(changed, false);) {
    for (int position = actor.code.size(); position-- > 0;) {
      const Instruction &instruction = actor.code[position];
      bool branches = instruction.opcode == Instruction::Branch;
      Live now = reads[position];
      auto flowFrom = [&](Live next) {
        now.rows |= next.rows.reset(writes[position].rows);
        now.registers |= next.registers.reset(writes[position].registers);
      };
      if (!branches || instruction.index != Term::constant(0))
        flowFrom(live[position + 1]);
      if (branches && instruction.index != Term::constant(1))
        flowFrom(live[position + instruction.number]);
      changed |= now != live[position];
      live[position] = std::move(now);
    }
  }
  return live;
}

Prover::Prover(Program &program, Precision precision)
    : program(program), precision(precision),
      vocabulary(collectVocabulary(program, precision.slack)),
      audience(program), symmetricRings(findSymmetricRings(program)) {
  vocabulary.keepsAllRelations = precision.usesSolver;
  for (const Actor &actor : program.actors)
    liveness.push_back(findLiveness(actor, vocabulary));
}

void Prover::remember(State state) {
  BitVector rows(vocabulary.size());
  SmallVector<const BitVector *> registers;
  for (auto [actor, byPosition] : llvm::enumerate(liveness)) {
    const Live &live = byPosition[state.machine.getPosition(actor)];
    rows |= live.rows;
    registers.push_back(&live.registers);
  }
  state.zone.widen(rows);
  for (const SymmetricRing &ring : symmetricRings)
    state.machine.rotateToStart(ring);
  History &history = state.machine.history;
  history.normalise(audience);

  SmallVector<size_t> &alike = statesByKey[state.machine.getKey(registers)];
  budget -= alike.size();
  for (size_t number : alike) {
    State &known = states[number];
    if (!known.zone.includes(state.zone)) {
      if (!precision.mergesZones)
        continue;
      known.zone.join(state.zone);
      open.insert(number);
    }
    if (!precision.mergesHistories) {
      if (History(known.machine.history).weaken(history))
        continue;
    } else if (known.machine.history.weaken(history)) {
      open.insert(number);
    }
    return;
  }
  alike.push_back(states.size());
  open.insert(states.size());
  states.push_back(std::move(state));
}

bool Prover::isFeasible(const Zone &zone) {
  int64_t cost = 0;
  bool holds =
      !zone.isEmpty() && (!precision.usesSolver || zone.isFeasible(cost));
  budget -= cost;
  return holds;
}

std::optional<ProtocolFinding> Prover::advance(Machine machine, Zone zone) {
  // Also bounds the memory: a state takes some tens of kilobytes.
  constexpr int64_t kStepsForState = 200;
  budget -= kStepsForState + vocabulary.size() * vocabulary.size() / 16;
  SymbolicIntegers integers(std::move(zone));
  int64_t progress = machine.getProgress();
  Machine::Outcome outcome = machine.run(integers, budget);
  if (isOutOfBudget())
    return ProtocolFinding{
        program.kernel,
        llvm::formatv("the proof reached no fixed point in {0} states",
                      states.size())};
  if (!isFeasible(integers.zone))
    return std::nullopt;
  if (outcome == Machine::Outcome::Faulted) {
    ProtocolFinding suspicion = machine.getFault().finding;
    suspicion.message.insert(0, "the proof cannot rule out that ");
    return suspicion;
  }
  if (outcome == Machine::Outcome::Finished)
    return std::nullopt;
  State state = {std::move(machine), std::move(integers.zone),
                 *integers.question};
  // Without a step in between, a state would count as covered by its own
  // parent.
  if (state.machine.getProgress() == progress)
    return followAnswers(state);
  remember(std::move(state));
  return std::nullopt;
}

std::optional<ProtocolFinding> Prover::followAnswers(const State &state) {
  for (Zone &zone : state.zone.split(state.question)) {
    if (!isFeasible(zone))
      continue;
    if (auto obstacle = advance(state.machine, std::move(zone)))
      return obstacle;
  }
  return std::nullopt;
}

Proof Prover::run() {
  if (vocabulary.isTooLarge())
    return {
        0, ProtocolFinding{
               program.kernel,
               llvm::formatv(
                   "control depends on {0} values, which is too many to follow",
                   vocabulary.size())}};
  std::optional<ProtocolFinding> obstacle =
      advance(Machine(program), Zone(vocabulary));
  // Sweeping, rather than always taking the oldest, lets a state collect the
  // histories of all its predecessors before it is followed again.
  for (size_t next = 0; !obstacle && !open.empty(); ++next) {
    auto found = open.lower_bound(next);
    next = open.extract(found == open.end() ? open.begin() : found).value();
    // A copy, since the state may be merged with one of its own successors.
    obstacle = followAnswers(State(states[next]));
  }
  return {int64_t(states.size()), obstacle};
}

/// A producer can be a whole ring ahead before its consumer starts counting.
static int64_t getLongestLead(const Program &program) {
  int64_t deepestRing = 0;
  for (const Cursor &cursor : program.cursors)
    deepestRing = std::max<int64_t>(deepestRing, cursor.slots);
  return deepestRing + 3;
}

Proof protocol::proveWithSolver(Program &program) {
  return Prover(program, {getLongestLead(program), true, false, true}).run();
}

Proof protocol::prove(Program &program) {
  int64_t lead = getLongestLead(program);
  Proof proof;
  // The coarsest attempt is the quickest, and usually enough.
  for (Precision precision : {Precision{1, true, true},
                              {1, true, false},
                              {lead, true, false},
                              {lead, false, false}}) {
    Prover prover(program, precision);
    Proof attempt = prover.run();
    if (!prover.isOutOfBudget() || !proof.obstacle)
      proof = attempt;
    if (!attempt.obstacle || prover.isOutOfBudget())
      break;
  }
  return proof;
}
