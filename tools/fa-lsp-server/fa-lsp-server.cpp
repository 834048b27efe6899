//===- fa-lsp-server.cpp - A language server that knows the dialect -------===//

#include "attn/Pipeline.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::attn::registerDialects(registry);
  return failed(mlir::MlirLspServerMain(argc, argv, registry));
}
