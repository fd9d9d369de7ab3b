# A project that knows only find_package(NVSHMEM), and builds the ring in each of the three ways.
cmake_minimum_required(VERSION 3.22)
project(Ring LANGUAGES CXX CUDA)

find_package(NVSHMEM REQUIRED)
find_package(CUDAToolkit REQUIRED)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)

add_library(main OBJECT ../ring_main.cpp)
target_link_libraries(main PRIVATE nvshmem::nvshmem_host CUDA::toolkit)

add_executable(ring_whole ../ring.cu)
target_link_libraries(ring_whole PRIVATE main nvshmem::nvshmem)

set(CMAKE_CUDA_SEPARABLE_COMPILATION ON)
add_executable(ring_rdc ../ring.cu ../ring_next.cu)
target_link_libraries(ring_rdc PRIVATE main nvshmem::nvshmem_host nvshmem::nvshmem_device)

if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.25) # the first with device LTO
  add_executable(ring_lto ../ring.cu ../ring_next.cu)
  target_link_libraries(ring_lto PRIVATE main nvshmem::nvshmem_host nvshmem::nvshmem_device)
  set_target_properties(ring_lto PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
endif()
