attn_library(AttnPipeline
  Input.cpp
  Pipeline.cpp
  LINK
  AttnDialect
  AttnTarget)
