# Tests of README.md and docs/: their code compiles, their programs run, their links lead somewhere, and the reference
# matches the code.

include(${PROJECT_SOURCE_DIR}/test/common/environment.cmake)
include(${PROJECT_SOURCE_DIR}/test/common/mpi.cmake)

list(APPEND job_environment
  SOURCE=${PROJECT_SOURCE_DIR} BUILD=${PROJECT_BINARY_DIR} FARSIDE_CC=${CMAKE_C_COMPILER} SANITIZE=${FARSIDE_SANITIZE})
if(FS_CUDA)
  list(APPEND job_environment NVCC=${CMAKE_CUDA_COMPILER})
endif()
if(OPENMPI_FOUND)
  string(JOIN " " flags ${OPENMPI_CFLAGS} ${OPENMPI_LDFLAGS})
  list(APPEND job_environment "MPI_FLAGS=${flags}")
endif()

fs_shell_tests(docs 300 "${job_environment}" pages.sh reference.sh)
