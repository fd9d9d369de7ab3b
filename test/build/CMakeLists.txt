# Tests of what users build against: the headers, the installation, the libraries and the device code.

# The scripts compile these themselves. The linters learn of them here.
add_library(fs_build_programs OBJECT EXCLUDE_FROM_ALL job.c ring.c)
target_link_libraries(fs_build_programs PRIVATE Farside::farside fs_options)

if(FARSIDE_SANITIZE)
  return() # a plain compiler cannot link a sanitized library
endif()

set(environment SOURCE=${PROJECT_SOURCE_DIR} BUILD=${PROJECT_BINARY_DIR} CMAKE=${CMAKE_COMMAND}
    CPACK=${CMAKE_CPACK_COMMAND} UCX_NET_DEVICES=lo)
if(FS_CUDA)
  list(GET CUDAToolkit_INCLUDE_DIRS 0 cuda_include)
  list(APPEND environment NVCC=${FS_TEST_NVCC} CUDA_INCLUDE=${cuda_include})
endif()

function(build_tests label seconds)
  foreach(topic IN LISTS ARGN)
    set(script ${CMAKE_CURRENT_SOURCE_DIR}/${topic}.sh)
    fs_promises_in(${script} promises)
    foreach(promise IN LISTS promises)
      set(test ${label}.${promise})
      add_test(NAME ${test} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/harness.sh ${script} ${promise})
      set_tests_properties(${test} PROPERTIES
        TIMEOUT ${seconds} LABELS ${label} SKIP_RETURN_CODE 77 ENVIRONMENT "${environment}")
      if(FS_CUDA AND FARSIDE_GPU_TESTS AND promise MATCHES "^(nvcc_links|cuda_projects|ring_runs)")
        set_tests_properties(${test} PROPERTIES RESOURCE_LOCK gpu)
      endif()
    endforeach()
  endforeach()
endfunction()

build_tests(build 300 headers installation libraries device_code sanitizers)
build_tests(package 600 links find_package packages)
build_tests(portable 3600 portability) # for FARSIDE_TEST_FULL
