# Tests of what users build against: the headers, the installation, the libraries and the device code.
if(FARSIDE_SANITIZE)
  return() # a plain compiler cannot link a sanitized library
endif()

set(environment SOURCE=${PROJECT_SOURCE_DIR} BUILD=${PROJECT_BINARY_DIR} CMAKE=${CMAKE_COMMAND} UCX_NET_DEVICES=lo)
if(FS_CUDA)
  list(GET CUDAToolkit_INCLUDE_DIRS 0 cuda_include)
  list(APPEND environment NVCC=${CMAKE_CUDA_COMPILER} CUDA_INCLUDE=${cuda_include})
endif()

# Each function test_PROMISE in these scripts is a test.
foreach(topic headers installation libraries device_code)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/${topic}.sh)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
  file(STRINGS ${script} headings REGEX "^test_[a-z0-9_]+\\(\\)")
  foreach(heading IN LISTS headings)
    string(REGEX REPLACE "^test_([a-z0-9_]+).*" "\\1" promise "${heading}")
    add_test(NAME build.${promise} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/harness.sh ${script} ${promise})
    set_tests_properties(build.${promise} PROPERTIES
      TIMEOUT 300 LABELS build SKIP_RETURN_CODE 77 ENVIRONMENT "${environment}")
  endforeach()
endforeach()
