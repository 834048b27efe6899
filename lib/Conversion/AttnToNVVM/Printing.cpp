//===- Printing.cpp - Printing and assertions -----------------------------===//

#include "Lowering.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::lowering;

Value KernelLowering::addString(StringRef text) {
  OpBuilder globals(entry->getParentOp());
  // No kernel has a dollar sign in its name.
  auto global = LLVM::GlobalOp::create(
      globals, builder().getLoc(),
      LLVM::LLVMArrayType::get(globals.getI8Type(), text.size() + 1),
      /*isConstant=*/true, LLVM::Linkage::Private,
      (kernel.getSymName() + "$format" + Twine(formats++)).str(),
      globals.getStringAttr(text.str() + '\0'));
  return emit<LLVM::AddressOfOp>(global);
}

/// Calls a function that the driver provides.
void KernelLowering::callBuiltin(StringRef name, Type result,
                                 ValueRange arguments) {
  auto module = kernel->getParentOfType<ModuleOp>();
  auto function = module.lookupSymbol<LLVM::LLVMFuncOp>(name);
  if (!function) {
    auto globals = OpBuilder::atBlockBegin(module.getBody());
    function = LLVM::LLVMFuncOp::create(
        globals, builder().getLoc(), name,
        LLVM::LLVMFunctionType::get(result,
                                    llvm::to_vector(arguments.getTypes())));
  }
  emit<LLVM::CallOp>(function, arguments);
}

/// The 64 bits that `vprintf` takes for a number that was a `type`.
static Value toArgument(Value number, Type type) {
  ImplicitLocOpBuilder &b = builder();
  if (!isa<FloatType>(type))
    return i64(number);
  if (getBytes(type) == 1)
    number = unpack(widenFp8Pair(pack({number, number}), type, b.getF32Type()))
                 .front();
  return bitcast(Expr(number).as(b.getF64Type()), b.getI64Type());
}

void KernelLowering::lower(PrintOp op) {
  ImplicitLocOpBuilder &b = builder();
  std::string format;
  for (char character : op.getLabel())
    format.append(character == '%' ? 2 : 1, character);
  auto tiles = llvm::filter_to_vector(op.getValues().getTypes(), isTile);
  std::optional<TileLayout> layout;
  if (!tiles.empty()) {
    layout = getTileLayout(cast<RankedTensorType>(tiles.front()));
    format += layout->columns ? " [%lld, %lld]" : " [%lld]";
  }
  SmallVector<Values> operands;
  for (Value value : op.getValues()) {
    format += isa<FloatType>(getElementTypeOrSelf(value)) ? " %g" : " %lld";
    operands.push_back(elements(value));
  }
  Value text = addString(format + '\n');
  Value buffer =
      allocate(LLVM::LLVMArrayType::get(b.getI64Type(), operands.size() + 2));

  auto printLine = [&](Values arguments, int64_t reg) {
    for (auto [value, held] : llvm::zip_equal(op.getValues(), operands))
      arguments.push_back(toArgument(held[isTile(value.getType()) ? reg : 0],
                                     getElementTypeOrSelf(value)));
    for (auto [number, argument] : llvm::enumerate(arguments))
      emit<LLVM::StoreOp>(argument,
                          emit<LLVM::GEPOp>(buffer.getType(), b.getI64Type(),
                                            buffer, ValueRange{i32(number)}));
    callBuiltin("vprintf", b.getI32Type(), {text, buffer});
  };
  if (!layout)
    return printLine({}, 0);
  TileLayout tile = *layout;
  when(holdsFirstCopy(tile), [&] {
    for (int64_t reg = 0; reg < tile.registers(); ++reg) {
      Position at = tile.registerPosition(reg);
      Values coordinates = {i64(threadRow(tile) + at.row)};
      if (tile.columns)
        coordinates.push_back(i64(threadColumn(tile) + at.column));
      printLine(coordinates, reg);
    }
  });
}

void KernelLowering::lower(cf::AssertOp op) {
  auto source = op.getLoc()->findInstanceOf<FileLineColLoc>();
  when(!scalar(op.getArg()), [&] {
    callBuiltin("__assertfail", builder().getType<LLVM::LLVMVoidType>(),
                {addString(op.getMsg()),
                 addString(source ? source.getFilename().getValue() : "?"),
                 i32(source ? source.getLine() : 0),
                 addString(kernel.getSymName()), i64(sizeof(char))});
  });
}
