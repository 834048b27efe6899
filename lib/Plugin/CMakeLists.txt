# The whole compiler as one library over the shared MLIR and LLVM. Other projects
# link it, and mlir-opt loads it.
attn_library(AttnPlugin Plugin.cpp LINK AttnIntegration)
target_compile_definitions(AttnPlugin PRIVATE ATTN_VERSION="${PROJECT_VERSION}")

get_property(parts GLOBAL PROPERTY ATTN_LIBRARIES)
list(TRANSFORM parts REPLACE ".+" "$<TARGET_OBJECTS:\\0>")
add_library(attn_compiler SHARED ${parts} $<TARGET_OBJECTS:AttnLayout>)
set_target_properties(attn_compiler PROPERTIES
                      LINKER_LANGUAGE CXX INSTALL_RPATH_USE_LINK_PATH ON)
target_link_libraries(attn_compiler PUBLIC MLIR LLVM)
target_link_options(attn_compiler PRIVATE LINKER:--no-undefined)
