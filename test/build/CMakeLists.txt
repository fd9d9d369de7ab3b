# Tests of what users build against: the headers, the installation, the libraries and the device code.
if(FARSIDE_SANITIZE)
  return() # a plain compiler cannot link a sanitized library
endif()

set(environment SOURCE=${PROJECT_SOURCE_DIR} BUILD=${PROJECT_BINARY_DIR} CMAKE=${CMAKE_COMMAND} UCX_NET_DEVICES=lo)
if(FS_CUDA)
  list(GET CUDAToolkit_INCLUDE_DIRS 0 cuda_include)
  list(APPEND environment NVCC=${CMAKE_CUDA_COMPILER} CUDA_INCLUDE=${cuda_include})
endif()

foreach(topic headers installation libraries device_code)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/${topic}.sh)
  fs_promises_in(${script} promises)
  foreach(promise IN LISTS promises)
    add_test(NAME build.${promise} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/harness.sh ${script} ${promise})
    set_tests_properties(build.${promise} PROPERTIES
      TIMEOUT 300 LABELS build SKIP_RETURN_CODE 77 ENVIRONMENT "${environment}")
  endforeach()
endforeach()
