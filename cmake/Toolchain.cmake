# Defaults that let a bare `cmake` or `pip install` find LLVM 22. Included before project().

find_program(ATTN_LLVM_CONFIG llvm-config-22)
if(ATTN_LLVM_CONFIG)
  execute_process(COMMAND ${ATTN_LLVM_CONFIG} --prefix
                  OUTPUT_VARIABLE prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND CMAKE_PREFIX_PATH ${prefix})
endif()

# GCC takes three times as long over MLIR's headers. Under pip, CXX is only the
# compiler that built Python.
find_program(ATTN_CLANG clang-22)
find_program(ATTN_CLANGXX clang++-22)
if(ATTN_CLANGXX AND NOT CMAKE_CXX_COMPILER AND (SKBUILD OR NOT DEFINED ENV{CXX}))
  set(CMAKE_C_COMPILER ${ATTN_CLANG})
  set(CMAKE_CXX_COMPILER ${ATTN_CLANGXX})
  foreach(kind EXE MODULE SHARED)
    set(CMAKE_${kind}_LINKER_FLAGS_INIT -fuse-ld=lld)
  endforeach()
endif()

# Optimised, with this project's assertions on, unless CMAKE_CXX_FLAGS picks a level.
if(NOT CMAKE_CXX_FLAGS MATCHES "(^| )-O")
  set(CMAKE_BUILD_TYPE Release CACHE STRING "")
  set(CMAKE_CXX_FLAGS_RELEASE -O2 CACHE STRING "")
endif()
