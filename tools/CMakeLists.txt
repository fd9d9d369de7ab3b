# The programs, and the other names that they answer to.

add_library(fs_timing STATIC bench/timing.c)
target_link_libraries(fs_timing PUBLIC fs_util)

if(PMIX_FOUND)
  add_subdirectory(run)
endif()
if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(bench)
endif()
add_subdirectory(info)

function(fs_compiler_wrapper name variable compiler mpi_wrapper)
  set(choice "\${${variable}:-}")
  configure_file(oshcc.in ${PROJECT_BINARY_DIR}/bin/${name} @ONLY
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  install(PROGRAMS ${PROJECT_BINARY_DIR}/bin/${name} DESTINATION bin)
endfunction()
fs_compiler_wrapper(oshcc FARSIDE_CC cc mpicc)
fs_compiler_wrapper(oshc++ FARSIDE_CXX c++ mpicxx)

# Open MPI has oshcxx and oshCC too. Without ours, a makefile would silently get those from later on the PATH.
fs_other_names(bin oshc++ oshcxx oshCC)
if(TARGET farside-run)
  fs_other_names(bin farside-run oshrun nvshmrun)
endif()
if(TARGET farside-info)
  fs_other_names(bin farside-info nvshmem-info)
endif()
