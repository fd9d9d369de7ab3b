# Tests of the bootstraps. One whose launcher or MPI is not installed is reported as skipped.

add_library(fs_bootstrap_checks STATIC checks.c)
target_link_libraries(fs_bootstrap_checks PUBLIC fs_bootstrap)

function(bootstrap_program name source)
  add_executable(bootstrap_${name} ${source})
  target_link_libraries(bootstrap_${name} PRIVATE fs_bootstrap_checks ${ARGN})
endfunction()

function(bootstrap_test promise)
  add_test(NAME bootstrap.${promise} COMMAND ${ARGN})
  set_tests_properties(bootstrap.${promise} PROPERTIES TIMEOUT 60 LABELS bootstrap SKIP_RETURN_CODE 77)
endfunction()

bootstrap_program(interface interface.c fs_test_runner)
bootstrap_test(interface_follows_the_filter bootstrap_interface)

bootstrap_program(launcher launcher.c fs_test_runner)
bootstrap_test(only_a_lone_process_runs_solo bootstrap_launcher)

add_library(fs_bootstrap_uid_ranks STATIC uid_ranks.c)
target_link_libraries(fs_bootstrap_uid_ranks PUBLIC fs_bootstrap_checks fs_test_runner)
bootstrap_program(uid_jobs uid_jobs.c fs_bootstrap_uid_ranks)
bootstrap_test(uid_jobs_exchange_and_clean_up bootstrap_uid_jobs)
bootstrap_program(uid_faults uid_faults.c fs_bootstrap_uid_ranks)
bootstrap_test(uid_faults_are_named bootstrap_uid_faults)
bootstrap_program(uid_processes uid_processes.c)
foreach(promise maker_may_exit_first dead_maker_is_named unused_id_does_not_block_exit
                outgrows_the_soft_descriptor_limit names_the_hard_descriptor_limit works_with_only_loopback)
  bootstrap_test(uid_${promise} bootstrap_uid_processes ${promise})
endforeach()

add_library(bootstrap_mock_mpi MODULE mock_mpi.c)
target_link_libraries(bootstrap_mock_mpi PRIVATE fs_options)
bootstrap_program(mpi_abi mpi_abi.c fs_test_runner)
bootstrap_test(mpi_abi_is_recognised bootstrap_mpi_abi $<TARGET_FILE:bootstrap_mock_mpi>)

# The rest run on the real thing, over loopback alone.
find_program(FARSIDE_OPENMPI_RUN NAMES mpirun.openmpi orterun)
find_program(FARSIDE_MPICH_RUN NAMES mpirun.mpich mpiexec.hydra)
pkg_check_modules(OPENMPI QUIET IMPORTED_TARGET ompi-c)
pkg_check_modules(MPICH QUIET IMPORTED_TARGET mpich)
set(OPENMPI_RUN ${FARSIDE_OPENMPI_RUN} --allow-run-as-root --oversubscribe --bind-to none -n)
# With an input that never ends, for the reason in test/system/mpi/helpers.sh.
set(MPICH_RUN bash -c "exec \"$@\" <> <(:)" bash ${FARSIDE_MPICH_RUN} -launcher fork -iface lo -localhost 127.0.0.1 -n)
set(job_environment
  OMPI_MCA_btl=self,vader OMPI_MCA_pml=ob1 OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_mpi_yield_when_idle=1
  UCX_NET_DEVICES=lo)
if(FARSIDE_SANITIZE)
  # MPI and PMIx leak and are not instrumented; UCX's memory hooks collide with the sanitizers'.
  list(APPEND job_environment ASAN_OPTIONS=detect_leaks=0 UCX_MEM_EVENTS=no
    TSAN_OPTIONS=ignore_noninstrumented_modules=1:detect_deadlocks=0)
endif()

# Passes if the job ends with status 0 and prints nothing. Skipped unless all variables in `needs` are true.
function(bootstrap_job promise needs)
  foreach(need IN LISTS needs)
    if(NOT ${need})
      bootstrap_test(${promise} sh -c "exit 77")
      return()
    endif()
  endforeach()
  bootstrap_test(${promise} ${ARGN})
  set_tests_properties(bootstrap.${promise} PROPERTIES FAIL_REGULAR_EXPRESSION "." ENVIRONMENT "${job_environment}")
endfunction()

bootstrap_program(launched_job launched_job.c)
target_compile_definitions(bootstrap_launched_job PRIVATE MOCK_MPI="$<TARGET_FILE:bootstrap_mock_mpi>")
set(job $<TARGET_FILE:bootstrap_launched_job>)
set(needs PMIX_FOUND FARSIDE_OPENMPI_RUN)
bootstrap_job(pmix_runs_one_pe "${needs}" ${OPENMPI_RUN} 1 ${job} reopens)
foreach(promise reopens exits_without_close survives_a_fork names_unequal_lengths)
  bootstrap_job(pmix_${promise} "${needs}" ${OPENMPI_RUN} 3 ${job} ${promise})
  bootstrap_job(hydra_${promise} FARSIDE_MPICH_RUN ${MPICH_RUN} 3 ${job} ${promise})
endforeach()
bootstrap_job(pmix_makes_way_for_open_mpi_5 "${needs}" ${OPENMPI_RUN} 3 ${job} makes_way_for_open_mpi_5)
bootstrap_job(pmix_takes_any_length_in_any_order "${needs}"
  ${CMAKE_COMMAND} -E env PMIX_MCA_gds=^ds21 ${OPENMPI_RUN} 3 ${job} takes_any_length_in_any_order)
bootstrap_job(pmix_reports_a_dead_peer "${needs}"
  ${OPENMPI_RUN} 3 --mca orte_allowed_exit_without_sync 1 ${job} reports_a_dead_peer)
# From 17 PEs on an exchange goes by blocks, here of 5. The last has one PE.
bootstrap_job(pmix_exchanges_by_blocks "${needs}" ${OPENMPI_RUN} 21 ${job} exits_without_close)
bootstrap_job(pmix_reports_a_dead_peer_by_blocks "${needs}"
  ${OPENMPI_RUN} 17 --mca orte_allowed_exit_without_sync 1 ${job} reports_a_dead_peer)
bootstrap_job(pmix_refuses_a_stale_environment PMIX_FOUND ${job} refuses_a_stale_environment)
foreach(promise splits_long_parts writes_to_no_other_socket)
  bootstrap_job(hydra_${promise} FARSIDE_MPICH_RUN ${MPICH_RUN} 2 ${job} ${promise})
endforeach()

bootstrap_program(mpi_loader mpi_loader.c)
foreach(MPI OPENMPI MPICH)
  string(TOLOWER ${MPI} mpi)
  if(${MPI}_FOUND)
    bootstrap_program(${mpi}_job mpi_job.c PkgConfig::${MPI})
    add_library(bootstrap_${mpi}_module MODULE mpi_module.c)
    target_link_libraries(bootstrap_${mpi}_module PRIVATE fs_options PkgConfig::${MPI})
  endif()
  set(needs ${MPI}_FOUND FARSIDE_${MPI}_RUN)
  bootstrap_job(${mpi}_takes_any_communicator "${needs}"
    ${${MPI}_RUN} 3 $<TARGET_FILE:bootstrap_${mpi}_job> communicators)
  bootstrap_job(${mpi}_may_be_loaded_locally "${needs}"
    ${${MPI}_RUN} 2 $<TARGET_FILE:bootstrap_mpi_loader> $<TARGET_FILE:bootstrap_${mpi}_module>)
endforeach()

# The last argument is the order of events: MPI_Init, MPI_Finalize, open, exchange, close.
set(job $<TARGET_FILE:bootstrap_openmpi_job>)
set(needs PMIX_FOUND OPENMPI_FOUND FARSIDE_OPENMPI_RUN)
bootstrap_job(pmix_runs_around_mpi "${needs}" ${OPENMPI_RUN} 3 ${job} oxIxFx)
bootstrap_job(pmix_runs_before_mpi "${needs}" ${OPENMPI_RUN} 3 ${job} oxcIF)
bootstrap_job(pmix_runs_after_mpi "${needs}" ${OPENMPI_RUN} 3 ${job} IFoxc)
bootstrap_job(pmix_outlives_mpi "${needs}" ${OPENMPI_RUN} 3 ${job} oIxFxcox)
bootstrap_job(a_lone_mpi_is_a_job "${needs}" ${job} IoxF)
bootstrap_job(pmix_runs_after_a_lone_mpi "${needs}" ${job} IFox)
