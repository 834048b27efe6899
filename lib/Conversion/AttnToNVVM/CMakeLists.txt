attn_library(AttnToNVVM
  Arithmetic.cpp
  Barriers.cpp
  ControlFlow.cpp
  InlinePtx.cpp
  Kernel.cpp
  Mma.cpp
  Pass.cpp
  Scalars.cpp
  Scatter.cpp
  SharedMemory.cpp
  SmemConvert.cpp
  Staging.cpp
  TensorMemory.cpp
  Tiles.cpp
  Tma.cpp
  Values.cpp
  LINK AttnStaged)
