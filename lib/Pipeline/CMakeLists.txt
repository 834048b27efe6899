attn_library(AttnPipeline
  Input.cpp
  Pipeline.cpp
  LINK
  AttnAnalysis
  AttnDialect
  AttnTarget)
