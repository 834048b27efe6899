cmake_minimum_required(VERSION 3.25)
include(cmake/Toolchain.cmake)
project(attn VERSION 0.1.0 LANGUAGES C CXX)

option(ATTN_BUILD_COMPILER "Build the MLIR dialect and its tools" ON)
option(ATTN_BUILD_RUNTIME "Build the runtime and the emulator" ON)
option(ATTN_BUILD_TESTS "Build the unit tests" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)

add_compile_options(-Wall -Wextra -Wno-unused-parameter
                    -Wno-missing-field-initializers)
include_directories(include)

find_package(LLVM 22.1 CONFIG QUIET)
if(NOT LLVM_FOUND OR (ATTN_BUILD_COMPILER AND NOT CMAKE_CXX_COMPILER_ID MATCHES Clang))
  message(FATAL_ERROR
    "Building attn needs LLVM and MLIR 22.1, and Clang. On Debian, install "
    "clang-22 lld-22 llvm-22-dev libmlir-22-dev mlir-22-tools libzstd-dev "
    "zlib1g-dev. Elsewhere, set LLVM_DIR. A wheel from './dev wheel' needs none "
    "of them.")
endif()
include_directories(SYSTEM ${LLVM_INCLUDE_DIRS})

if(ATTN_BUILD_RUNTIME)
  add_subdirectory(lib/Emulator)
  add_subdirectory(lib/Runtime)
  add_subdirectory(lib/CAPI)
  add_subdirectory(lib/Runner)
endif()

if(ATTN_BUILD_COMPILER)
  include(AttnCompiler)
  add_subdirectory(include/attn)
  add_subdirectory(lib)
  add_subdirectory(tools)
endif()

add_subdirectory(python)
include(AttnInstall)

if(ATTN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
