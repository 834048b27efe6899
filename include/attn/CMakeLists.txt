add_subdirectory(Dialect/IR)
add_subdirectory(Integration)

set(LLVM_TARGET_DEFINITIONS Passes.td)
mlir_tablegen(Passes.h.inc -gen-pass-decls -name Attn)
add_public_tablegen_target(AttnPassIncGen)

add_custom_target(AttnIncGen DEPENDS AttnDialectIncGen AttnPassIncGen)
