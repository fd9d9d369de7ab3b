# Farside inside MPI programs, and under other launchers than its own. A test is skipped if what it needs is missing.

include(${PROJECT_SOURCE_DIR}/test/common/environment.cmake)
include(${PROJECT_SOURCE_DIR}/test/common/mpi.cmake)

function(mpi_test name)
  add_test(NAME mpi.${name} COMMAND bash ${ARGN})
  set_tests_properties(mpi.${name} PROPERTIES TIMEOUT 120 LABELS mpi SKIP_RETURN_CODE 77 ENVIRONMENT "${job_environment}")
endfunction()

fs_promises_in(communicators.c promises BARE)
foreach(MPI OPENMPI MPICH)
  string(TOLOWER ${MPI} mpi)
  if(NOT ${MPI}_FOUND OR NOT FARSIDE_${MPI}_RUN)
    fs_skipped_test(mpi.${mpi} "no ${mpi}: leaving out the tests of its communicators")
    continue()
  endif()
  add_executable(mpi_${mpi}_communicators communicators.c)
  target_link_libraries(mpi_${mpi}_communicators PRIVATE fs_api_check PkgConfig::${MPI})
  foreach(promise IN LISTS promises)
    mpi_test(${mpi}.${promise} ${PROJECT_SOURCE_DIR}/test/api/checker.sh
      ${${MPI}_RUN} -n ${${promise}_pes} $<TARGET_FILE:mpi_${mpi}_communicators> ${promise})
  endforeach()
  add_executable(mpi_${mpi}_orders orders.c)
  target_link_libraries(mpi_${mpi}_orders PRIVATE Farside::farside fs_options PkgConfig::${MPI})
  list(APPEND programs WITH_${MPI}=$<TARGET_FILE:mpi_${mpi}_orders>)
endforeach()

list(APPEND job_environment ${programs} RUN=$<TARGET_FILE:farside-run> CHECKS=$<TARGET_FILE:api_checks>
  OPENMPI_RUN=${FARSIDE_OPENMPI_RUN} MPICH_RUN=${FARSIDE_MPICH_RUN} HAS_UCX=$<$<BOOL:${FARSIDE_UCX_INCLUDE_DIR}>:yes>)
fs_shell_tests(mpi 120 "${job_environment}" launchers.sh slurm.sh)
