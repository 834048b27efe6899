attn_library(AttnAnalysis
  CheckProtocol.cpp
  ExtractControl.cpp
  ExtractOps.cpp
  Extraction.cpp
  Faults.cpp
  Footprints.cpp
  History.cpp
  Machine.cpp
  Program.cpp
  Prover.cpp
  Refuter.cpp
  Scalars.cpp
  Terms.cpp
  Zone.cpp
  LINK AttnDialect)
