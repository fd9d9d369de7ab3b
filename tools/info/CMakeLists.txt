# farside-info asks the running library what it chose. For use outside a job, it links its own copy of the
# library's lower layers.

add_library(fs_info STATIC links.c matrix.c ports.c report.c schedule.c)
target_link_libraries(fs_info PUBLIC fs_transports)

add_executable(farside-info gpus.c job.c main.c network.c options.c sleep.c pe_table.c settings.c software.c
  trial.c ${PROJECT_SOURCE_DIR}/host/core/settings.c ${PROJECT_SOURCE_DIR}/host/core/settings_review.c
  ${PROJECT_SOURCE_DIR}/host/remote/options.c)
target_link_libraries(farside-info PRIVATE fs_info fs_bootstrap fs_timing Farside::farside)
set_target_properties(farside-info PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
  INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS farside-info RUNTIME DESTINATION bin)
fs_use_cuda_headers(gpus.c)

# What was built in is read off those layers.
get_target_property(transport_headers fs_transports INCLUDE_DIRECTORIES)
if(transport_headers)
  target_include_directories(farside-info SYSTEM PRIVATE ${transport_headers})
endif()
target_compile_definitions(farside-info PRIVATE
  $<TARGET_PROPERTY:fs_transports,COMPILE_DEFINITIONS>
  $<TARGET_PROPERTY:fs_bootstrap,COMPILE_DEFINITIONS>
  FS_INFO_COMPILER="${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION} for ${CMAKE_SYSTEM_PROCESSOR}")
if(FS_CUDA)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE banner COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "release ([0-9]+)\\.([0-9]+)" release "${banner}")
  list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
  target_compile_definitions(farside-info PRIVATE
    FS_INFO_CUDA_MAJOR=${CMAKE_MATCH_1} FS_INFO_CUDA_MINOR=${CMAKE_MATCH_2} FS_INFO_ARCHITECTURES="${architectures}")
endif()

if(BUILD_TESTING AND PROJECT_IS_TOP_LEVEL AND PMIX_FOUND)
  add_subdirectory(test)
endif()
