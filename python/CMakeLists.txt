find_program(ATTN_PYTHON python3 HINTS ${PROJECT_SOURCE_DIR}/build/venv/bin
             DOC "A Python with the packages that attn_mlir depends on")
configure_file(fa-run.in ${PROJECT_BINARY_DIR}/bin/fa-run @ONLY)

if(SKBUILD)
  install(TARGETS fa-compile DESTINATION attn_mlir/bin COMPONENT wheel)
  install(TARGETS attn_runtime DESTINATION attn_mlir/lib COMPONENT wheel)
endif()
