add_subdirectory(unit)

if(ATTN_BUILD_COMPILER)
  set(lit ${LLVM_TOOLS_BINARY_DIR}/lit --succinct --verbose
          ${CMAKE_CURRENT_SOURCE_DIR})
  add_test(NAME lit COMMAND ${lit} --filter-out " :: Slow/")
  add_test(NAME lit-slow COMMAND ${lit} --filter " :: Slow/")
  set_tests_properties(lit-slow PROPERTIES LABELS full)
  set_tests_properties(lit lit-slow PROPERTIES ENVIRONMENT
    "ATTN_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};ATTN_PYTHON=${ATTN_PYTHON}")
endif()
