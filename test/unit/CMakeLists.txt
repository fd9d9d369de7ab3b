# Tests of single modules, each compiled straight into its test.

function(unit_program name source)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
  add_executable(unit_${name} ${source} ${ARGN})
  target_link_libraries(unit_${name} PRIVATE fs_options fs_test_runner m)
endfunction()

function(unit_test promise)
  add_test(NAME unit.${promise} COMMAND ${ARGN})
  set_tests_properties(unit.${promise} PROPERTIES TIMEOUT 60 LABELS unit)
endfunction()

unit_program(allocator allocator.c host/memory/allocator.c)
# The test counts the basic blocks that run. The property holds only for this folder's targets.
set_source_files_properties(${PROJECT_SOURCE_DIR}/host/memory/allocator.c PROPERTIES COMPILE_OPTIONS -fsanitize-coverage=trace-pc)
unit_test(allocator_follows_its_model unit_allocator)

unit_program(settings settings.c host/core/settings.c util/error.c)
unit_test(settings_take_what_people_type unit_settings)
unit_test(settings_page_is_current unit_settings ${PROJECT_SOURCE_DIR}/docs/settings.md)

unit_program(settings_review settings_review.c host/core/settings.c host/core/settings_review.c util/error.c)
unit_test(misspelt_settings_get_the_nearest_name unit_settings_review)

unit_program(hierarchy hierarchy.c host/coll/hierarchy.c)
unit_test(hierarchies_follow_their_definition unit_hierarchy)

if(NOT FARSIDE_SANITIZE MATCHES thread) # TSan wraps handlers, and holds signals back
  unit_program(signals signals.c host/watchdog/freeze.c host/watchdog/signals.c)
  unit_test(kernels_are_told_before_a_signal_ends_a_pe unit_signals)
endif()

unit_program(half half.c)
unit_test(halves_round_to_nearest_even unit_half)

unit_program(descriptors descriptors.c transports/p2p/descriptors.c util/error.c util/deadline.c)
unit_test(descriptors_pass_between_pes_only unit_descriptors)
unit_test(descriptors_pass_in_spite_of_silent_strays unit_descriptors silent)
