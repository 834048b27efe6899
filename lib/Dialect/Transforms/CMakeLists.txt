attn_library(AttnTransforms
  LayoutStorage.cpp
  LowerPipelines.cpp
  SpecializeRoles.cpp
  LINK AttnStaged)
