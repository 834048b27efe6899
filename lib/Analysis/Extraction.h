//===- Extraction.h - From a kernel's ops to an actor's code --------------===//

#ifndef ATTN_ANALYSIS_EXTRACTION_H
#define ATTN_ANALYSIS_EXTRACTION_H

#include "Scalars.h"
#include "attn/Dialect/IR/KernelResources.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::attn::protocol {

/// What the extraction of all actors shares.
struct KernelFacts {
  explicit KernelFacts(KernelOp kernel);

  ScalarFacts scalars;
  StoragePlan storage;
  /// The ops that have a part in the protocol, or hold one that has.
  DenseSet<Operation *> relevant;
  /// The branches on shared memory whose arms have turned out to synchronise.
  DenseSet<Operation *> tossed;
};

class Extractor {
public:
  Extractor(Program &program, KernelFacts &facts, Program::Purpose purpose,
            int actor)
      : program(program), terms(program.terms), facts(facts), purpose(purpose),
        actor(actor), code(program.actors[actor].code),
        scalars(program, facts.scalars, actor) {}

  /// Writes the actor's code, unless it meets an obstacle.
  std::optional<ProtocolFinding> run();

private:
  /// How many variables and registers are in use.
  struct Numbering {
    int sharedVariables = 0, variables = 0, registers = 0;
  };
  /// A loop that has been emitted, and that the next one may continue.
  struct Loop {
    CountedLoop op;
    Term counter, begin, end;
    /// The variable or register of each carried value that has one.
    SmallVector<std::pair<unsigned, Term>> variables;
    SmallVector<std::pair<unsigned, int>> registers;
    size_t head = 0, exit = 0;
    Numbering numbering;
  };

  // Control flow, in ExtractControl.cpp.
  void emitBlock(Block &block);
  void emitIf(scf::IfOp branch);
  void emitSelect(arith::SelectOp select);
  void emitDivergent(Operation *op);
  Term emitToss(scf::IfOp branch);
  std::optional<Loop> emitFor(CountedLoop op);
  bool fuse(Loop &loop, CountedLoop next);
  Loop declareCarried(CountedLoop op, int owner);
  void bindCarried(const Loop &loop);
  void emitCarry(const Loop &loop, ValueRange values);
  void emitBody(const Loop &loop, Term position);
  bool liesBetween(Term begin, Term middle, Term end);
  Term newVariable(Atom::Kind kind, int owner, Interval range);

  // All other ops, in ExtractOps.cpp.
  void emitOp(Operation *op);
  bool emitStorageOp(Operation *op);
  void emitMma(Operation *op, ArrayRef<Value> inputs, Value accumulator);
  bool emitAccess(Operation *op);
  bool emitSynchronisation(Operation *op);
  void emitTouch(Operation *op, Access access, Value tile, Sharing sharing,
                 Type registers = {});
  void emitTileAccess(Operation *op, Access access, Value tile,
                      RankedTensorType registers, bool transposed);
  void emitElementAccess(Operation *op, Access access, Value tile,
                         OpFoldResult row, OpFoldResult column);
  void emitBoundsCheck(LdMatrixOp load);
  Instruction &emitSignal(Instruction::Opcode opcode, Operation *op,
                          Value signal, OpFoldResult index);
  int getCursor(Value slot);
  int findArray(Operation *declaration, BarrierArray::Kind kind) const;
  Term getUniform(OpFoldResult value, Operation *user);

  Instruction &emit(Instruction::Opcode opcode, Operation *op) {
    return code.emplace_back(
        Instruction{.opcode = opcode, .source = {op}, .depth = depth});
  }
  int defineRegister(Value value) {
    operands[value] = {numbering.registers};
    return numbering.registers++;
  }
  void giveUp(Operation *op, const Twine &reason) {
    if (!obstacle)
      obstacle = {op, reason.str()};
  }

  Program &program;
  Terms &terms;
  KernelFacts &facts;
  Program::Purpose purpose;
  int actor;
  std::vector<Instruction> &code;
  ScalarTranslator scalars;
  DenseMap<Value, Operand> operands;
  Numbering numbering;
  /// The conditions of the enclosing branches.
  SmallVector<Term> conditions;
  uint8_t depth = 0;
  std::optional<ProtocolFinding> obstacle;
};

/// Whether values of `type` live in the checker's registers, which hold slots
/// and addresses.
inline bool isHandle(Type type) {
  return isa<SmemType, TmemType, SlotType>(type);
}

/// Where one stage of some storage starts, from the start of the first.
int64_t getStageOffset(Type storage, int64_t stage);
int64_t getStageCount(Type storage);

/// Bounds where a slice starts, from the start of its source. Gives nothing if
/// it may reach outside.
std::optional<Interval> getSliceOffset(SliceOp slice, Interval row,
                                       Interval column);

} // namespace mlir::attn::protocol

#endif // ATTN_ANALYSIS_EXTRACTION_H
