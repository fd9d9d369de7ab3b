# libfarside_core holds the runtime and the nvshmem_ and farside_ names; libfarside_shmem adds the shmem_ names.
# cmake/LinkNames.cmake has the names that programs link.

add_library(farside_core SHARED
  across.c active_sets.c allocator.c api_farside.c api_nvshmem.c buffers.c census.c chores.c circle.c collectives.c conduct.c
  contexts.c driver.c entry.c failure.c far.c fault.c fetch.c freeze.c gathering.c globals.c gpu.c grafts.c heap.c init.c launch.c
  layout.c locks.c log.c long_waits.c modules.c network.c network_gpu.c old_start.c pairwise.c platform.c pointers.c proxy.c rma.c sentry.c settings.c settings_review.c
  split.c stall.c stream_collectives.c stream_rma.c survey.c teams.c vigil.c wait.c
  watcher.c)
target_sources(farside_core PRIVATE audit_blocks.c disagreement.c stream_order.c tree.c)
add_library(farside_shmem SHARED api_shmem.c api_shmem_contexts.c api_shmem_rows.c api_shmemx.c)
target_sources(farside_core PRIVATE lifecycle.c recovery.c summary.c tracing.c)
target_sources(farside_core PRIVATE signals.c slot_plan.c)
target_link_libraries(farside_core PRIVATE fs_bootstrap fs_net fs_transports)
target_link_libraries(farside_shmem PUBLIC farside_core PRIVATE fs_options)
target_include_directories(farside_core PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(farside_core PRIVATE FS_PLATFORM="host/platform.h")
target_link_options(farside_core PRIVATE LINKER:-Bsymbolic-functions)

# NVTX is headers alone, so a build without nvcc can have it too.
get_filename_component(nvcc_folder "${CMAKE_CUDA_COMPILER}" DIRECTORY)
find_path(FARSIDE_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h
  HINTS ${CUDAToolkit_INCLUDE_DIRS} ${nvcc_folder}/.. ENV CUDA_HOME ENV CUDA_PATH
  PATHS /usr/local/cuda PATH_SUFFIXES include)
if(FARSIDE_NVTX_INCLUDE_DIR)
  # Last in the search, or the toolkit's other headers could hide the system's.
  set_source_files_properties(tracing.c PROPERTIES
    COMPILE_DEFINITIONS FS_WITH_NVTX COMPILE_OPTIONS -idirafter${FARSIDE_NVTX_INCLUDE_DIR})
else()
  message(STATUS "Farside: no nvtx3/nvToolsExt.h: leaving out NVTX ranges")
endif()

foreach(part core shmem)
  set(map ${CMAKE_CURRENT_SOURCE_DIR}/${part}.map)
  target_compile_options(farside_${part} PRIVATE -fno-plt -fno-semantic-interposition)
  target_link_options(farside_${part} PRIVATE LINKER:--version-script=${map} LINKER:-z,nodelete)
  set_target_properties(farside_${part} PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION 0 INSTALL_RPATH $ORIGIN LINK_DEPENDS ${map})
endforeach()

if(FARSIDE_SANITIZE)
  # Instrumenting every inlined copy takes minutes and finds no more, so this takes the force out of FS_INLINE.
  target_compile_definitions(farside_core PRIVATE always_inline=unused)
  # Thousands of one-line functions, which only pass their arguments on.
  set_source_files_properties(api_nvshmem.c api_shmem_contexts.c api_shmem_rows.c api_shmemx.c
    PROPERTIES COMPILE_OPTIONS -O0)
endif()

include(${PROJECT_SOURCE_DIR}/cmake/Kernels.cmake)
