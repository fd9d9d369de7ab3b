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

fs_shell_tests(build 300 "${environment}" headers.sh installation.sh libraries.sh device_code.sh sanitizers.sh)
fs_shell_tests(package 600 "${environment}" links.sh find_package.sh packages.sh)
fs_shell_tests(portable 3600 "${environment}" portability.sh) # for FARSIDE_TEST_FULL
