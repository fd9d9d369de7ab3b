# Compiles the stream calls' kernels into a fat binary, which libfarside_core embeds.

if(FS_CUDA)
  set(image ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
  # The driver compiles this PTX for any supported GPU that the list leaves out.
  set(architectures -gencode=arch=compute_75,code=compute_75)
  foreach(architecture IN LISTS CMAKE_CUDA_ARCHITECTURES)
    if(architecture MATCHES "^[0-6][0-9](-|$)")
      continue() # a parent project may list GPUs that have no ordered loads and stores
    elseif(architecture MATCHES "^([0-9]+[a-z]?)(-real|-virtual)?$")
      if(NOT CMAKE_MATCH_2 STREQUAL "-virtual")
        list(APPEND architectures -gencode=arch=compute_${CMAKE_MATCH_1},code=sm_${CMAKE_MATCH_1})
      endif()
      if(NOT CMAKE_MATCH_2 STREQUAL "-real")
        list(APPEND architectures -gencode=arch=compute_${CMAKE_MATCH_1},code=compute_${CMAKE_MATCH_1})
      endif()
    else()
      list(APPEND architectures -arch=${architecture})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES architectures)
  if(BUILD_TESTING) # test/build reads the PTX
    file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/kernels)
    set(keep --keep --keep-dir=${CMAKE_CURRENT_BINARY_DIR}/kernels)
  endif()
  separate_arguments(flags NATIVE_COMMAND "${CMAKE_CUDA_FLAGS}")
  # The driver loads the image as it is, so it cannot wait for a device link.
  list(FILTER flags EXCLUDE REGEX "^(-rdc=|--relocatable-device-code=|-dlto$|--?std=)")
  # A scaled element must be rounded before it is added, or the algorithms would give different bits.
  add_custom_command(OUTPUT ${image}
    COMMAND ${CMAKE_CUDA_COMPILER} -fatbin -std=c++17 --threads=0 --split-compile=0 --fmad=false ${flags} ${architectures}
            -MD -MF ${image}.d
            $<$<BOOL:${CMAKE_CUDA_HOST_COMPILER}>:-ccbin=${CMAKE_CUDA_HOST_COMPILER}>
            $<$<BOOL:${FARSIDE_WERROR}>:-Werror=all-warnings>
            ${keep} ${PROJECT_SOURCE_DIR}/device/kernels.cu -o ${image}
    DEPENDS ${PROJECT_SOURCE_DIR}/device/kernels.cu
    DEPFILE ${image}.d
    COMMENT "Compiling the stream calls' kernels"
    COMMAND_EXPAND_LISTS VERBATIM)
  target_sources(farside_core PRIVATE ${image})
  set_source_files_properties(gpu/kernels.c PROPERTIES
    COMPILE_DEFINITIONS FS_KERNEL_IMAGE="${image}" OBJECT_DEPENDS ${image})
endif()
