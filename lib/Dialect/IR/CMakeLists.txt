attn_library(AttnDialect
  AttnDialect.cpp
  AttnOps.cpp
  KernelABI.cpp
  KernelResources.cpp
  Slots.cpp
  Wgmma.cpp
  LINK AttnLayout)
