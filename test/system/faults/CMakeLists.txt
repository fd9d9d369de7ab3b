# The seeded fault test (faults_run --help), and chosen faults in init under each launcher.

add_executable(faults_job job.c)
target_link_libraries(faults_job PRIVATE Farside::farside fs_options m)
add_executable(faults_run checker.c main.c plan.c run.c)
target_link_libraries(faults_run PRIVATE fs_bootstrap)
target_compile_definitions(faults_run PRIVATE
  JOB_PATH="$<TARGET_FILE:faults_job>" FARSIDE_RUN_PATH="$<TARGET_FILE:farside-run>")
add_dependencies(faults_run faults_job farside-run)

add_executable(faults_start start.c)
target_link_libraries(faults_start PRIVATE Farside::farside fs_bootstrap)

include(${PROJECT_SOURCE_DIR}/test/common/environment.cmake)
include(${PROJECT_SOURCE_DIR}/test/common/mpi.cmake)
foreach(MPI OPENMPI MPICH)
  string(TOLOWER ${MPI} mpi)
  if(${MPI}_FOUND)
    add_executable(faults_${mpi}_start start.c)
    target_compile_definitions(faults_${mpi}_start PRIVATE WITH_MPI)
    target_link_libraries(faults_${mpi}_start PRIVATE Farside::farside fs_bootstrap PkgConfig::${MPI})
    list(APPEND job_environment WITH_${MPI}=$<TARGET_FILE:faults_${mpi}_start>)
  endif()
endforeach()
list(APPEND job_environment START=$<TARGET_FILE:faults_start> RUN=$<TARGET_FILE:farside-run>
  OPENMPI_RUN=${FARSIDE_OPENMPI_RUN} MPICH_RUN=${FARSIDE_MPICH_RUN})

function(faults_test name)
  add_test(NAME faults.${name} COMMAND ${ARGN})
  set_tests_properties(faults.${name} PROPERTIES
    TIMEOUT 180 LABELS faults SKIP_RETURN_CODE 77 ENVIRONMENT "${job_environment}")
endfunction()

fs_shell_tests(faults 180 "${job_environment}" start.sh)

if(NOT FARSIDE_OPENMPI_RUN OR NOT FARSIDE_MPICH_RUN)
  fs_skipped_test(faults.random "no Open MPI or MPICH: leaving out the random faults")
  return()
elseif(FARSIDE_SANITIZE MATCHES thread)
  fs_skipped_test(faults.random "TSan cannot see the order that passes through other processes or two mappings")
  return()
endif()
set(sample runs=36 jobs=5)
set(pace "")
if(FARSIDE_SANITIZE)
  # Here the runs look for memory errors, and are too slow to be held to 2 s.
  set(sample runs=10 jobs=4)
  set(pace allow=5000 timeout=4000)
endif()
faults_test(random_faults_end_the_job_and_are_named $<TARGET_FILE:faults_run> ${sample} ${pace})
set_tests_properties(faults.random_faults_end_the_job_and_are_named PROPERTIES PROCESSORS 2)
foreach(path node tcp mixed)
  foreach(status 0 3)
    faults_test(${path}.no_barrier_passes_or_hangs_after_exit_${status}
      $<TARGET_FILE:faults_run> ${pace} seed=${status}1 launcher=none path=${path} fault=exit${status} step=barrier)
  endforeach()
endforeach()
