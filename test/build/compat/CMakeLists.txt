# NVSHMEM's source interface, as its programs spell it. None of these needs a GPU.

if(TARGET farside-run)
  include(${PROJECT_SOURCE_DIR}/test/common/environment.cmake)
  add_executable(compat_reals reals.c)
  target_link_libraries(compat_reals PRIVATE Farside::farside fs_options)
  foreach(size 4 2)
    set(name compat.atomic_adds_of_reals_lose_nothing.in_nodes_of_${size})
    add_test(NAME ${name} COMMAND farside-run -n 4 $<TARGET_FILE:compat_reals>)
    set_tests_properties(${name} PROPERTIES
      TIMEOUT 60 LABELS api ENVIRONMENT "${job_environment};FARSIDE_PES_PER_NODE=${size}")
  endforeach()
endif()

if(NOT FS_CUDA)
  fs_skipped_test(compat.needs_cuda "no CUDA: leaving out the tests of NVSHMEM's names and of NVRTC")
  return()
endif()

set(CMAKE_CXX_STANDARD 17)

function(compat_test promise)
  add_test(NAME compat.${promise} COMMAND ${ARGN})
  set_tests_properties(compat.${promise} PROPERTIES TIMEOUT 120 LABELS build)
endfunction()

add_executable(compat_host host.cpp)
target_compile_options(compat_host PRIVATE -O0)
target_link_libraries(compat_host PRIVATE farside_core fs_options CUDA::cudart_static)
compat_test(the_host_has_every_call_and_constant compat_host)

compat_test(kernels_have_every_call ${CMAKE_CUDA_COMPILER} -ptx -o /dev/null -I${PROJECT_SOURCE_DIR}/include
            ${CMAKE_CURRENT_SOURCE_DIR}/device.cu)

if(NOT TARGET CUDA::nvrtc)
  fs_skipped_test(compat.needs_nvrtc "no NVRTC: leaving out its tests")
  return()
endif()
list(JOIN CUDAToolkit_INCLUDE_DIRS : cuda_folders)
add_library(compat_compiler STATIC compiler.cpp)
target_compile_definitions(compat_compiler PRIVATE
  FARSIDE_INCLUDE="${PROJECT_SOURCE_DIR}/include" CUDA_INCLUDES="${cuda_folders}")
target_include_directories(compat_compiler INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(compat_compiler PUBLIC CUDA::nvrtc)
add_executable(compat_nvrtc nvrtc.cpp)
target_link_libraries(compat_nvrtc PRIVATE compat_compiler)
compat_test(headers_compile_under_nvrtc compat_nvrtc)

find_library(FARSIDE_NVJITLINK nvJitLink HINTS ${CUDAToolkit_LIBRARY_DIR}) # CMake has a target only from 3.25
if(NOT FARSIDE_NVJITLINK)
  fs_skipped_test(compat.needs_nvjitlink "no nvJitLink: leaving out its test")
  return()
endif()
add_executable(compat_jit jit.cpp)
target_link_libraries(compat_jit PRIVATE compat_compiler ${FARSIDE_NVJITLINK})
compat_test(a_jit_link_takes_the_device_library compat_jit ${PROJECT_BINARY_DIR}/lib/libnvshmem_device.a)
compat_test(a_jit_link_finds_calls_that_are_only_declared compat_jit)
