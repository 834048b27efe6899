# Finds MLIR and defines how the compiler's libraries and tools are built.

find_package(MLIR 22.1 REQUIRED CONFIG HINTS ${LLVM_LIBRARY_DIR}/cmake/mlir)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

include_directories(SYSTEM ${MLIR_INCLUDE_DIRS} ${PROJECT_BINARY_DIR}/include)

# Parsing MLIR's headers is most of the build, so every library shares one
# precompiled header. It holds upstream headers only and so rarely changes.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(AttnPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_precompile_headers(AttnPrecompiled PRIVATE
                          ${PROJECT_SOURCE_DIR}/cmake/Precompiled.h)
# ccache can reuse a precompiled header only if it has no timestamp.
add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
target_compile_options(AttnPrecompiled PRIVATE
                       "SHELL:-Xclang -fno-pch-timestamp")
# The header records the checkout's path. So it is never cached itself, and its
# users are cached by a checksum of what it holds (pch_external_checksum).
set_target_properties(AttnPrecompiled PROPERTIES CXX_COMPILER_LAUNCHER "")
if(CMAKE_CXX_COMPILER_LAUNCHER) # CMake's own flags add a path that ccache keeps.
  set(CMAKE_CXX_COMPILE_OPTIONS_USE_PCH -Xclang -include-pch -Xclang <PCH_FILE>)
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             ${PROJECT_SOURCE_DIR}/cmake/Precompiled.h)
file(SHA256 ${PROJECT_SOURCE_DIR}/cmake/Precompiled.h checksum)
file(CONFIGURE CONTENT "${checksum} ${LLVM_PACKAGE_VERSION}" OUTPUT
     ${PROJECT_BINARY_DIR}/CMakeFiles/AttnPrecompiled.dir/cmake_pch.hxx.pch.sum)

# attn_library(<name> <source>... [LINK <library>...])
function(attn_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LINK)
  add_library(${name} STATIC ${arg_UNPARSED_ARGUMENTS})
  set_property(GLOBAL APPEND PROPERTY ATTN_LIBRARIES ${name})
  add_dependencies(${name} AttnIncGen)
  target_link_libraries(${name} PUBLIC ${arg_LINK})
  target_precompile_headers(${name} REUSE_FROM AttnPrecompiled)
endfunction()
