attn_library(AttnDialect
  AsyncOps.cpp
  AttnDialect.cpp
  AttnOps.cpp
  HostOps.cpp
  KernelABI.cpp
  KernelBody.cpp
  KernelOps.cpp
  KernelResources.cpp
  Slots.cpp
  StagingOps.cpp
  StorageOps.cpp
  SyncOps.cpp
  TileOps.cpp
  Verifiers.cpp
  Wgmma.cpp
  LINK AttnLayout)
