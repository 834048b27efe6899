//===- Program.h - A kernel reduced to its protocol -----------------------===//
//
// An actor is one instance of a role in one CTA. Its code keeps the kernel's
// synchronisation, its accesses to shared and tensor memory, and the control
// flow around them.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_ANALYSIS_PROGRAM_H
#define ATTN_ANALYSIS_PROGRAM_H

#include "Footprints.h"
#include "Terms.h"
#include "attn/Analysis/Protocol.h"

namespace mlir::attn::protocol {

constexpr int kMostActors = 64;
constexpr int kMostBarriers = 256;
constexpr int kMostSlots = 64;

enum class Access : uint8_t {
  // By threads.
  Read,
  Write,
  TmemRead,
  TmemWrite,
  /// What remains of a `Write` until a proxy fence: only the accesses below
  /// can conflict with it.
  Unfenced,
  // By asynchronous units.
  WgmmaRead,
  CopyIn,
  CopyOut,
  // By SM100's tensor cores, which also read the source of a copy into TMEM.
  MmaRead,
  MmaWrite,
  CopyToTmem,
};

inline bool writes(Access access) {
  return access == Access::Write || access == Access::TmemWrite ||
         access == Access::CopyIn || access >= Access::MmaWrite;
}

/// A slot, or a tile's address: a register plus a constant.
struct Operand {
  static constexpr int kNoRegister = -1;
  int reg = kNoRegister;
  int offset = 0;
  bool operator==(const Operand &) const = default;
};

struct Instruction {
  enum Opcode : uint8_t {
    /// Goes `number` instructions on, unless `index` holds.
    Branch,
    /// Sets the variable `index` to `value`. For a shared variable, all actors
    /// do so together.
    Assign,
    /// Notes that the loop `op` is about to run `value` times.
    Loop,
    /// Sets several registers at once.
    Move,
    /// `result` is stage `index`, or `slot`'s stage, of `tile`.
    Stage,
    /// `result` starts at row `index` and column `value` of `tile`.
    Slice,
    /// Waits for the next slot of `cursor`, and puts it in `result`.
    Take,
    // These four use `slot` or else barrier `index` of the array `barriers`.
    /// Arrives there; in CTA `value` if `number` is set.
    Arrive,
    /// Announces `value` bytes.
    Expect,
    /// Waits for parity `value`.
    Await,
    /// Copies `value` bytes into `tile`; for all CTAs if `number` is set.
    Load,
    /// Arrives on a hardware barrier, and waits if `number` is set.
    Meet,
    /// Joins the actor's own warps.
    Sync,
    /// Accesses `tile`.
    Touch,
    /// Checks that an MMA can read `tile` in TMEM while it writes `other`,
    /// whose shape is `number`.
    MatchOperands,
    /// Faults unless `index` holds: the access lies inside its tile.
    Require,
    /// Starts a group of asynchronous accesses of the kind `access`.
    StartGroup,
    /// Waits for accesses of that kind, except the last `number` groups.
    Finish,
    /// Ends code that only some threads may have run.
    Converge,
  };

  /// The op that an instruction stands for. It is ignored in comparisons.
  struct Source {
    Operation *op = nullptr;
    Value storage;
    bool operator==(const Source &) const { return true; }
  };

  Opcode opcode;
  Source source;
  Term index, value;
  int number = 0;
  int result = Operand::kNoRegister;
  Operand tile, slot, other;
  int shape = 0;
  int cursor = -1;
  int barriers = -1;
  Access access = Access::Read;
  bool byMma = false;
  /// Whether every warp starts a part of the copy, and not only the first.
  bool isGather = false;
  /// How many branches on a divergent value it lies in.
  uint8_t depth = 0;
  SmallVector<std::pair<int, Operand>, 0> moves;

  bool operator==(const Instruction &) const = default;
};

struct Actor {
  RoleOp role;
  int instance;
  int cta;
  int warps;
  std::vector<Instruction> code;
  int registers = 0;
  /// The most groups that one of its waits leaves in flight.
  int mostPending = 0;
};

/// Barriers that are declared together. Each CTA has its own.
struct BarrierArray {
  enum Kind : uint8_t { Full, Empty, Plain, Named };

  Operation *declaration;
  Kind kind;
  Scope scope;
  int count;
  int arrivals;
  /// The number of its first barrier in CTA 0.
  int first;
};

/// One actor's place on one side of a ring.
struct Cursor {
  PipelineOp pipeline;
  int actor;
  /// As `SlotOrigin` has it.
  int64_t ringChoice;
  bool produces;
  /// Equal for all cursors that must keep step.
  int ring;
  int slots, substages;
  /// Where the ring starts in its barrier arrays.
  int firstSlot;
  /// Barrier arrays; a one-way pipeline lacks one of them.
  int awaited = -1, signalled = -1;
  /// Whether the actor commits or releases at all, and does so `by mma`.
  bool signals = false, byMma = false;
};

struct Program {
  enum Purpose : uint8_t {
    /// Loops are fused, and actors share the variables of loops outside roles.
    Proof,
    /// Each loop is as written, and each actor runs at its own pace.
    Run,
  };

  /// Fails with the reason if the kernel uses what the checker cannot follow.
  static std::unique_ptr<Program> extract(KernelOp kernel, Purpose purpose,
                                          ProtocolFinding &obstacle);

  int getBarrier(int array, int index, int cta) const {
    return cta * barriersPerCta + arrays[array].first + index;
  }
  const BarrierArray &getArrayOf(int barrier) const;

  // For messages.
  std::string describeActor(int actor) const;
  std::string describeBarrier(int barrier) const;
  static std::string describeStorage(Value storage);
  static std::string describeAccess(const Instruction &instruction);

  KernelOp kernel;
  int ctas = 1;
  int barriersPerCta = 0;
  int rings = 0;
  Terms terms;
  Footprints footprints;
  std::vector<Actor> actors;
  std::vector<BarrierArray> arrays;
  std::vector<Cursor> cursors;
  /// The value behind each `Atom::Input`, by tag.
  std::vector<Value> inputs;
};

/// The name of a declaration, in quotes.
std::string quoteName(Operation *declaration);

} // namespace mlir::attn::protocol

#endif // ATTN_ANALYSIS_PROGRAM_H
