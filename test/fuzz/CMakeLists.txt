# Each C file here is one libFuzzer program under FARSIDE_FUZZ. Other builds only compile them.

file(GLOB sources CONFIGURE_DEPENDS *.c)
set(libraries fs_oob fs_bootstrap fs_transports)
if(TARGET fs_net)
  list(PREPEND libraries fs_net)
endif()

if(NOT FARSIDE_FUZZ)
  add_library(fs_fuzz_objects OBJECT ${sources})
  target_link_libraries(fs_fuzz_objects PRIVATE ${libraries})
  return()
endif()

add_custom_target(fuzzers)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(fuzz_${name} ${source})
  target_link_libraries(fuzz_${name} PRIVATE ${libraries})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
  # It stops in the second after its limit.
  add_test(NAME fuzz.${name}_survives_any_input COMMAND fuzz_${name} -seed=1 -max_total_time=1 -timeout=20)
  set_tests_properties(fuzz.${name}_survives_any_input PROPERTIES TIMEOUT 60 LABELS fuzz)
endforeach()
target_sources(fuzz_settings PRIVATE ${PROJECT_SOURCE_DIR}/host/core/settings.c)
