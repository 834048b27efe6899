add_library(attn_runtime SHARED
  Emulator.cpp
  Runtime.cpp
  Status.cpp
)
target_link_libraries(attn_runtime PRIVATE AttnEmulator AttnRuntime)

# Only the C API is visible, so the library can share a process with any LLVM.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(attn_runtime PROPERTIES LINK_DEPENDS ${exports})
target_link_options(attn_runtime PRIVATE
  LINKER:--version-script=${exports} LINKER:--gc-sections LINKER:--as-needed
  LINKER:--no-undefined)
