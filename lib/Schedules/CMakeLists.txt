attn_library(AttnSchedules
  DealTiles.cpp
  Expand.cpp
  KvRing.cpp
  LoadersSm90.cpp
  NarrowSm90.cpp
  Output.cpp
  PrefillSm100.cpp
  Problem.cpp
  Softmax.cpp
  SplitKeys.cpp
  Support.cpp
  Tuning.cpp
  UserCode.cpp
  WideSm100.cpp
  WideSm90.cpp
  Work.cpp
  LINK AttnStaged AttnToNVVM)
