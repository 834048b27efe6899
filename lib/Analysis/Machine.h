//===- Machine.h - Runs the actors of one cluster -------------------------===//
//
// It runs one interleaving, and checks that each signal and each wait would
// belong to the same phase in every other. Happens-before is then the same in
// all of them, so this one stands for all.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_ANALYSIS_MACHINE_H
#define ATTN_ANALYSIS_MACHINE_H

#include "History.h"

namespace mlir::attn::protocol {

/// Where a machine gets its integers. An actor stops where it gets nothing.
class Integers {
public:
  virtual ~Integers() = default;
  virtual std::optional<bool> test(Term condition) = 0;
  virtual std::optional<Interval> pin(Term index) = 0;
  virtual bool assign(Term variable, Term value) = 0;
  virtual bool enterLoop(int actor, const Instruction &loop) { return true; }
};

struct Fault {
  ProtocolFinding finding;
  /// False if it rests on an index or an op that was not followed exactly.
  bool isCertain = true;
};

class Machine {
public:
  enum class Outcome : uint8_t { Finished, Stopped, Faulted, OutOfSteps };

  explicit Machine(Program &program);

  /// Runs until no actor can go on, and takes its instructions off `budget`.
  Outcome run(Integers &integers, int64_t &budget);
  /// How many instructions have been completed.
  int64_t getProgress() const { return progress; }
  const Fault &getFault() const { return *fault; }

  int getPosition(int actor) const { return actors[actor].position; }
  /// All of the state but the history. Laps round a ring are counted from its
  /// first cursor, so states that differ by whole laps give the same.
  std::vector<int> getKey(ArrayRef<const BitVector *> liveRegisters) const;
  /// Rotates a ring until its first cursor is in its first stage. In
  /// Symmetry.cpp.
  void rotateToStart(const SymmetricRing &ring);

  History history;

private:
  enum class Step : uint8_t { Done, Blocked, Stopped, Faulted };

  /// A slot's number since the start, or a tile's address.
  struct Register {
    static constexpr int kOutOfBounds = -1;
    int value = 0;
    /// How much further on the tile may lie.
    int slack = 0;
    /// For a slot, the cursor that took it.
    int cursor = -1;
  };
  struct ActorState {
    int position = 0;
    /// The barrier that it last had to wait for.
    int awaited = -1;
    /// Whether it has arrived there, and waits for it to open.
    bool isParked = false;
    SmallVector<Register, 0> registers;
  };
  struct CursorState {
    int taken = 0;
    /// A bit for each slot that it has yet to commit or release.
    uint64_t held = 0;
  };
  struct BarrierState {
    int phase = 0;
    int arrived = 0;
    int announcedBytes = 0, landedBytes = 0;
    /// For a hardware barrier, a bit for each actor that has arrived.
    uint64_t arrivers = 0;
  };

  Step step(int actor, Integers &integers);
  Step assign(int actor, const Instruction &instruction, Integers &integers);
  Step select(int actor, const Instruction &instruction, Integers &integers);
  Step take(int actor, const Instruction &instruction);
  Step useBarrier(int actor, const Instruction &instruction,
                  Integers &integers);
  Step await(int actor, int barrier, int parity);
  Step arrive(int actor, int barrier, std::optional<int> phase);
  Step announce(int actor, int barrier, std::optional<int> phase,
                int64_t bytes);
  Step load(int actor, int index, std::optional<int> phase);
  Step meet(int actor, int barrier);
  Step touch(int actor, int cta, int signalled = -1);
  Step matchOperands(int actor, const Instruction &instruction);
  Step checkTurn(int actor, int barrier, std::optional<int> phase,
                 bool allWarps);
  Step endPhaseIfComplete(int actor, int barrier);

  bool isFinished(int actor) const {
    return size_t(actors[actor].position) == program->actors[actor].code.size();
  }
  const Instruction &getInstruction(int actor) const {
    return program->actors[actor].code[actors[actor].position];
  }
  Register read(int actor, Operand operand) const;
  /// The CTAs that the actor's present arrival reaches.
  llvm::iota_range<int> getAudience(int actor) const;
  /// The CTA whose barrier counts the bytes that the actor loads into `cta`.
  int getByteCounter(int actor, int cta) const;

  // Faults, in Faults.cpp.
  /// Reports the actor's present op. `text` follows the actor's name.
  Step fail(int actor, const Twine &text, bool isCertain = true);
  Step addNote(const Event &event, const Twine &text);
  Step failRace(int actor, const Event &earlier, bool isCertain);
  void failDeadlock();
  std::string describeProgress(int barrier) const;

  // In ExitRules.cpp.
  bool checkCursorsAtExit();
  bool checkWorkAtExit();

  Program *program;
  std::vector<ActorState> actors;
  std::vector<CursorState> cursors;
  std::vector<BarrierState> barriers;
  int64_t progress = 0;
  std::optional<Fault> fault;
};

} // namespace mlir::attn::protocol

#endif // ATTN_ANALYSIS_MACHINE_H
