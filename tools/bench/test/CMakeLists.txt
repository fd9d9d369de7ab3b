add_library(fs_bench_lossy_put MODULE lossy_put.c)
target_link_libraries(fs_bench_lossy_put PRIVATE fs_options)
set_target_properties(fs_bench_lossy_put PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

include(${PROJECT_SOURCE_DIR}/test/common/environment.cmake)
set(programs ${job_environment}
  RUN=$<TARGET_FILE:farside-run>
  BENCH=$<TARGET_FILE:farside-bench>
  LOSSY_PUT=$<TARGET_FILE:fs_bench_lossy_put>)

fs_shell_tests(bench 120 "${programs}" promises.sh)
