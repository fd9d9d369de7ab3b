# Staging and GPUDirect alone, on a GPU. `run alone BUILD/test/gpu/staging/gpu_staging speed` prints their costs,
# and the check `every_size` leaves out no length up to 256 KiB.

function(staging_test promise)
  add_test(NAME staging.${promise} COMMAND ${ARGN})
  set_tests_properties(staging.${promise} PROPERTIES TIMEOUT 120 LABELS gpu SKIP_RETURN_CODE 77 RESOURCE_LOCK gpu)
endfunction()

if(NOT FS_CUDA OR NOT FARSIDE_GPU_TESTS)
  staging_test(needs_a_build_with_cuda sh -c "echo 'The GPU tests are not built: they need nvcc and FARSIDE_GPU_TESTS.' && exit 77")
  return()
endif()

set(CMAKE_CXX_STANDARD 17)
add_executable(gpu_staging fixture.cu blockers.cu data.cu first_launch.cu main.cpp speed.cpp)
target_link_libraries(gpu_staging PRIVATE fs_transports CUDA::cudart_static Threads::Threads)

function(staging_check promise check)
  foreach(mode IN LISTS ARGN)
    staging_test(${promise}.${mode} bash ${CMAKE_CURRENT_SOURCE_DIR}/run ${mode} $<TARGET_FILE:gpu_staging> ${check})
  endforeach()
endfunction()

staging_check(any_size_is_exact_and_prompt sizes alone mps)
staging_check(aligned_words_land_whole whole_words alone mps)
staging_check(a_lane_works_in_order order alone mps)
staging_check(no_cuda_call_stalls_it blockers alone mps pair)
staging_check(a_capture_survives capture alone mps pair)
staging_check(close_finishes_and_unpins closing alone)
staging_check(nothing_follows_a_failed_copy failure alone)
staging_check(calls_fail_after_the_driver_has_gone exit alone)
staging_check(a_piece_is_exported_as_dma_buf dma_buf alone)
