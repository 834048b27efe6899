attn_library(AttnPipeline
  InputLimits.cpp
  Pipeline.cpp
  LINK
  AttnDialect
  AttnTarget)
