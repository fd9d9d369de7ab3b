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

foreach(name pages reference)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh)
  fs_promises_in(${script} promises)
  foreach(promise IN LISTS promises)
    add_test(NAME docs.${promise} COMMAND bash ${PROJECT_SOURCE_DIR}/test/build/harness.sh ${script} ${promise})
    set_tests_properties(docs.${promise} PROPERTIES
      TIMEOUT 300 LABELS docs SKIP_RETURN_CODE 77 ENVIRONMENT "${job_environment}")
    if(FS_CUDA AND FARSIDE_GPU_TESTS AND promise MATCHES "^cuda")
      set_tests_properties(docs.${promise} PROPERTIES RESOURCE_LOCK gpu)
    endif()
  endforeach()
endforeach()
