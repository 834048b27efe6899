# A project of its own, over an installed attn. See docs/integration.md.
cmake_minimum_required(VERSION 3.25)
project(downstream LANGUAGES C CXX)

find_package(attn 0.1 REQUIRED COMPONENTS compiler runtime)

add_executable(emit emit.cpp)
target_link_libraries(emit PRIVATE attn::compiler)

# Ahead of time: from the IR that `emit` builds to PTX and a manifest.
set(TARGET_CHIP sm_100a CACHE STRING "sm_90a, sm_100a or sm_103a")
foreach(name attention doubler)
  add_custom_command(
    OUTPUT ${name}.mlir ${name}.ptx ${name}.json
    COMMAND emit ${name} ${TARGET_CHIP} > ${name}.mlir
    COMMAND attn::fa-compile ${name}.mlir --target ${TARGET_CHIP}
            -o ${name}.ptx --manifest ${name}.json
    DEPENDS emit)
endforeach()
add_custom_target(kernels ALL DEPENDS attention.ptx doubler.ptx)

add_executable(launch launch.c)
target_link_libraries(launch PRIVATE attn::runtime m)
