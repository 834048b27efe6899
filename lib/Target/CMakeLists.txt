attn_library(AttnTarget
  Cubin.cpp
  HostProgram.cpp
  PlanLaunches.cpp
  PlanValues.cpp
  Ptx.cpp
  Report.cpp
  LINK AttnAnalysis)
