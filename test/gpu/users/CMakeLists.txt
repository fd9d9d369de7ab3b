# The patterns of real NVSHMEM programs, and the ways in which they link. The Makefile builds them against the
# build folder, as a user would against an installation, and the script `run` lists and runs the tests.

find_program(FARSIDE_GNU_MAKE NAMES gmake make)
find_program(FARSIDE_OPENMPI_CXX NAMES mpic++.openmpi mpic++)
pkg_check_modules(USERS_MPI QUIET ompi-c)
if(NOT FS_CUDA OR NOT FARSIDE_GNU_MAKE OR NOT FARSIDE_OPENMPI_CXX OR NOT USERS_MPI_FOUND)
  fs_skipped_test(users.need_cuda_and_mpi "no nvcc, make or Open MPI: leaving out the patterns of real programs")
  return()
endif()

set(programs ${CMAKE_CURRENT_BINARY_DIR}/programs)
file(MAKE_DIRECTORY ${programs})
set(make ${FARSIDE_GNU_MAKE} -s -C ${programs} -f ${CMAKE_CURRENT_SOURCE_DIR}/Makefile
  NVSHMEM_HOME=${PROJECT_BINARY_DIR} NVCC=${FS_TEST_NVCC} MPICXX=${FARSIDE_OPENMPI_CXX} CMAKE=${CMAKE_COMMAND})
if(CMAKE_CUDA_ARCHITECTURES MATCHES "^[0-9]+")
  list(APPEND make ARCH=${CMAKE_MATCH_0})
endif()
if(FARSIDE_WERROR)
  list(APPEND make CXXFLAGS=-Werror NVCCFLAGS=-Werror=all-warnings)
endif()

if(NOT FARSIDE_GPU_TESTS)
  add_test(NAME users.programs_compile COMMAND ${make} --always-make "OPTIMISE=${CMAKE_CUDA_FLAGS}" sources)
  set_tests_properties(users.programs_compile PROPERTIES TIMEOUT 300 LABELS users)
  return()
endif()

cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
add_custom_target(users_programs ALL COMMAND ${make} -j${cores} COMMENT "Building the patterns of real programs" VERBATIM)
add_dependencies(users_programs farside_core farside_nvshmem farside-run)

fs_promises_in(${CMAKE_CURRENT_SOURCE_DIR}/run promises)
foreach(promise IN LISTS promises)
  add_test(NAME users.${promise} WORKING_DIRECTORY ${programs}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${promise} ${PROJECT_BINARY_DIR} ${CUDAToolkit_LIBRARY_DIR})
  set_tests_properties(users.${promise} PROPERTIES TIMEOUT 60 LABELS gpu SKIP_RETURN_CODE 77 RESOURCE_LOCK gpu)
endforeach()
