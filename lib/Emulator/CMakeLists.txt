add_library(AttnEmulator STATIC
  Clock/Clock.cpp
  Clock/Costs.cpp
  Clock/Profile.cpp
  Instructions/Barrier.cpp
  Instructions/BlockScales.cpp
  Instructions/BulkCopy.cpp
  Instructions/Calls.cpp
  Instructions/Collective.cpp
  Instructions/Control.cpp
  Instructions/Convert.cpp
  Instructions/Float.cpp
  Instructions/Instructions.cpp
  Instructions/Integer.cpp
  Instructions/LaunchControl.cpp
  Instructions/LoadStore.cpp
  Instructions/MatrixOperand.cpp
  Instructions/MbarrierOps.cpp
  Instructions/Move.cpp
  Instructions/Registers.cpp
  Instructions/TensorCopy.cpp
  Instructions/TensorMapOps.cpp
  Instructions/TensorMemory.cpp
  Instructions/TensorMma.cpp
  Instructions/ThreadCopy.cpp
  Instructions/WarpMatrix.cpp
  Instructions/Wgmma.cpp
  Machine/Access.cpp
  Machine/GlobalOrder.cpp
  Machine/Mbarrier.cpp
  Machine/Memory.cpp
  Machine/Order.cpp
  Machine/Report.cpp
  Machine/Scheduler.cpp
  Machine/State.cpp
  Machine/Step.cpp
  Machine/TensorMap.cpp
  Machine/Trace.cpp
  Program.cpp
  Ptx/Decoder.cpp
  Ptx/Joins.cpp
  Ptx/Lexer.cpp
  Ptx/Parser.cpp
  Ptx/Scopes.cpp
  Ptx/Slots.cpp
  Ptx/Statement.cpp
  Ptx/Type.cpp
  Support/Floats.cpp
  Support/Simd.cpp
)
target_include_directories(AttnEmulator PRIVATE .)
target_precompile_headers(AttnEmulator PRIVATE Ptx/Module.h <deque> <mutex>)
# Results must not depend on whether the host can fuse a multiply and an add.
target_compile_options(AttnEmulator PRIVATE -ffp-contract=off)
set_target_properties(AttnEmulator PROPERTIES CXX_VISIBILITY_PRESET hidden)

find_package(Threads REQUIRED)
target_link_libraries(AttnEmulator PUBLIC LLVMSupport Threads::Threads)
