# Prints what the library's own cost model estimates for large jobs.

add_executable(fs_bench_model main.c "$<FILTER:$<TARGET_OBJECTS:farside_core>,INCLUDE,/coll/cost\\.c\\.o$>")
add_dependencies(fs_bench_model farside_core)
target_compile_definitions(fs_bench_model PRIVATE FS_PLATFORM="host/core/platform.h")
target_link_libraries(fs_bench_model PRIVATE fs_options m)

include(${PROJECT_SOURCE_DIR}/test/common/environment.cmake)
set(programs ${job_environment} MODEL=$<TARGET_FILE:fs_bench_model> SCALE=$<TARGET_FILE:fs_bench_scale>)

fs_shell_tests(bench 120 "${programs}" promises.sh)
