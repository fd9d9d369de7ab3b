add_executable(farside-bench calls.c data.c main.c memory.c options.c report.c typed.c)
target_link_libraries(farside-bench PRIVATE fs_timing fs_util Farside::farside)
if(FS_CUDA)
  target_compile_definitions(farside-bench PRIVATE FS_BENCH_CUDA)
  target_link_libraries(farside-bench PRIVATE CUDA::cudart_static)
endif()
set_target_properties(farside-bench PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
  INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS farside-bench RUNTIME DESTINATION bin)

if(BUILD_TESTING AND PMIX_FOUND)
  add_subdirectory(test)
endif()
