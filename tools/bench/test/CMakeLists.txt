add_library(fs_bench_lossy_put MODULE lossy_put.c)
target_link_libraries(fs_bench_lossy_put PRIVATE fs_options)
set_target_properties(fs_bench_lossy_put PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

include(${PROJECT_SOURCE_DIR}/test/common/environment.cmake)
set(programs ${job_environment}
  RUN=$<TARGET_FILE:farside-run>
  BENCH=$<TARGET_FILE:farside-bench>
  LOSSY_PUT=$<TARGET_FILE:fs_bench_lossy_put>)

set(script ${CMAKE_CURRENT_SOURCE_DIR}/promises.sh)
fs_promises_in(${script} promises)
foreach(promise IN LISTS promises)
  add_test(NAME bench.${promise} COMMAND bash ${script} ${promise})
  set_tests_properties(bench.${promise} PROPERTIES TIMEOUT 120 LABELS bench ENVIRONMENT "${programs}")
  if(promise MATCHES "_on_the_gpu$")
    set_tests_properties(bench.${promise} PROPERTIES LABELS "bench;gpu" SKIP_RETURN_CODE 77)
  endif()
endforeach()
