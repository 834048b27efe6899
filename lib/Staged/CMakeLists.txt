attn_library(AttnStaged
  ControlFlow.cpp
  Expr.cpp
  Kernel.cpp
  Storage.cpp
  Tiles.cpp
  LINK AttnDialect)
