//===- Interfaces.td - What passes may ask of an op -----------------------===//
//
// Each op says here what it reads and writes, and whether it needs a tensor
// map, aligned rows or a pipeline's slot. The passes that place fences and plan
// launches ask for that, so they cannot miss a new op.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_DIALECT_IR_INTERFACES_TD
#define ATTN_DIALECT_IR_INTERFACES_TD

include "attn/Dialect/IR/AttentionOperands.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

//===----------------------------------------------------------------------===//
// Effects
//===----------------------------------------------------------------------===//

// `memref.load` and `memref.store` reach global memory as the default resource.
defvar GlobalMemory = DefaultResource;
def SharedMemory : Resource<"::mlir::attn::SharedMemory">;
def TensorMemory : Resource<"::mlir::attn::TensorMemory">;
def ProgramOrder : Resource<"::mlir::attn::ProgramOrder">;

class Attn_Read<Type type, Resource memory> : Arg<type, "", [MemRead<memory>]>;
class Attn_Written<Type type, Resource memory>
    : Arg<type, "", [MemWrite<memory>]>;

// The op runs where its author put it: it is not merged with its like, moved or
// dropped. Loading a tile twice, to save registers, is part of a schedule.
def Attn_Ordered : MemoryEffects<[MemWrite<ProgramOrder>]>;

// A wait, signal or fence. Others' writes to any memory show across it, so it
// counts as a write of all three.
def Attn_Synchronises : MemoryEffects<[
    MemWrite<ProgramOrder>, MemWrite<GlobalMemory>, MemWrite<SharedMemory>,
    MemWrite<TensorMemory>]>;

// One thread queues the op for SM100's tensor cores. A signal `by mma` shows
// that it has finished.
def Attn_RunsOnTensorCores : NativeOpTrait<"RunsOnTensorCores">;

// For an op with an operand whose type chooses the memory. See Effects.cpp.
def Attn_EffectsByType : DeclareOpInterfaceMethods<MemoryEffectsOpInterface>;

//===----------------------------------------------------------------------===//
// Interfaces
//===----------------------------------------------------------------------===//

class Attn_OpInterface<string name> : OpInterface<name> {
  let cppNamespace = "::mlir::attn";
}

def AttentionOpInterface : Attn_OpInterface<"AttentionOpInterface"> {
  let description = "`attn.attention` or `attn.attention_backward`.";
  let methods = [
    InterfaceMethod<"An entry of `Attn_AttentionOperandList`, or null.",
                    "::mlir::Value", "getSharedOperand",
                    (ins "unsigned":$number), [{
      auto group = $_op.getODSOperands(ConcreteOp::kFirstShared + number);
      return group.empty() ? ::mlir::Value() : group.front();
    }]>,
    InterfaceMethod<"", "bool", "getCausal">,
    InterfaceMethod<"", "bool", "getTopLeft">,
    InterfaceMethod<"", "bool", "getHeadsFirst">,
    InterfaceMethod<"", "bool", "getValueInKey">,
    InterfaceMethod<"", "void", "setValueInKey", (ins "bool":$value)>,
    InterfaceMethod<"", "::mlir::Region &", "getScore">,
    InterfaceMethod<"", "::mlir::Region &", "getMask">];
  let extraClassDeclaration = Attn_AttentionOperands.getters;
  let extraSharedClassDeclaration = [{
    bool getBatchInvariant() { return $_op->hasAttr(kBatchInvariantAttrName); }
  }];
}

def TmaOpInterface : Attn_OpInterface<"TmaOpInterface"> {
  let description = "Reaches a box of a kernel's argument by a tensor map.";
  let methods = [
    InterfaceMethod<"The argument.",
                    "::mlir::TypedValue<::mlir::MemRefType>", "getMemory">,
    InterfaceMethod<"Where the box starts.",
                    "::llvm::SmallVector<::mlir::OpFoldResult>", "getIndices">,
    InterfaceMethod<"The sides of the box.",
                    "::llvm::ArrayRef<int64_t>", "getBox">,
    InterfaceMethod<"The dimension that is clipped, if any.",
                    "::std::optional<uint32_t>", "getClipDimension">,
    InterfaceMethod<"How many entries of that dimension count, or null.",
                    "::mlir::TypedValue<::mlir::IndexType>", "getClipLength">,
    InterfaceMethod<"The other end of the copy, or null if that is L2.",
                    "::mlir::TypedValue<::mlir::attn::SmemType>", "getTile">];
}

def RowAccessOpInterface : Attn_OpInterface<"RowAccessOpInterface"> {
  let description = "Threads move rows of an argument, whole or in part.";
  let methods = [
    InterfaceMethod<"Whether rows must start and end on multiples of 16 bytes.",
                    "bool", "needsAlignedRows">];
}

def SlotUserOpInterface : Attn_OpInterface<"SlotUserOpInterface"> {
  let description = "May use a slot that `attn.acquire` or `attn.wait` gave.";
  let methods = [
    InterfaceMethod<"The slot, or null if this op takes none.",
                    "::mlir::Value", "getUsedSlot", (ins), [{
      for (::mlir::Value operand : $_op->getOperands())
        if (::llvm::isa<::mlir::attn::SlotType>(operand.getType()))
          return operand;
      return {};
    }]>,
    InterfaceMethod<"Checks that a slot of this origin may be used here.",
                    "::llvm::LogicalResult", "verifySlot",
                    (ins "const ::mlir::attn::SlotOrigin &":$origin)>];
}

def IndexedOpInterface : Attn_OpInterface<"IndexedOpInterface"> {
  let description = "Has indices that may each be a value or a number.";
  let methods = [
    InterfaceMethod<"The op's lists of indices.",
                    "::llvm::SmallVector<::mlir::attn::IndexList, 2>",
                    "getIndexLists">];
  let verify = "return ::mlir::attn::detail::verifyIndexLists($_op);";
}

def Attn_UsesSlot : DeclareOpInterfaceMethods<SlotUserOpInterface>;

#endif // ATTN_DIALECT_IR_INTERFACES_TD
