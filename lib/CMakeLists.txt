add_subdirectory(Layout)
add_subdirectory(Dialect/IR)
add_subdirectory(Target)
add_subdirectory(Pipeline)
