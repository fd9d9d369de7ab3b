# Build options, compiler flags and the search for dependencies.

option(FARSIDE_WERROR "Treat compiler warnings in Farside's source as errors" OFF)
option(FARSIDE_CUDA "Build GPU support if nvcc is found" ON)
option(FARSIDE_FUZZ "Build the fuzzers; needs clang, and turns on the address and undefined sanitizers" OFF)
option(FARSIDE_GPU_TESTS "Build the tests that need a GPU" ON)
set(FARSIDE_SANITIZE "" CACHE STRING "Sanitizers for host code, such as address,undefined or thread")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
else()
  # The parent's choice of these could hide the API, rename the libraries, or merge files' static names.
  set(CMAKE_C_VISIBILITY_PRESET default)
  set(CMAKE_DEBUG_POSTFIX "")
  set(CMAKE_UNITY_BUILD OFF)
endif()

# The build folder has the layout of an installation, so that programs build against either.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include SYMBOLIC)

if(FARSIDE_FUZZ)
  if(NOT CMAKE_C_COMPILER_ID MATCHES Clang)
    message(FATAL_ERROR "FARSIDE_FUZZ needs libFuzzer. Configure a new folder with -DCMAKE_C_COMPILER=clang.")
  endif()
  set(FARSIDE_SANITIZE address,undefined)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
if(FARSIDE_SANITIZE)
  add_compile_options(-fsanitize=${FARSIDE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer
                      $<$<NOT:$<CONFIG:Debug,RelWithDebInfo>>:-g1>) # reports need only the lines
  add_link_options(-fsanitize=${FARSIDE_SANITIZE})
endif()
if(FARSIDE_SANITIZE MATCHES thread)
  # TSan ignores stand-alone fences, and gcc says so at each. The platform layers give it what it needs instead.
  add_compile_options($<$<C_COMPILER_ID:GNU>:-Wno-tsan>)
  add_compile_definitions(FS_TSAN)
endif()

# FS_CUDA says whether GPU support is built. The libraries need only nvcc as a program, so within another project
# no language is enabled and nothing of CUDA's is cached.
set(FS_CUDA OFF)
set(caching "")
if(NOT PROJECT_IS_TOP_LEVEL)
  set(caching NO_CACHE)
endif()
if(FARSIDE_CUDA AND NOT FARSIDE_SANITIZE)
  find_program(CMAKE_CUDA_COMPILER NAMES $ENV{CUDACXX} nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH
               PATHS /usr/local/cuda PATH_SUFFIXES bin ${caching})
  if(CMAKE_CUDA_COMPILER)
    set(FS_CUDA ON)
  else()
    message(STATUS "Farside: no nvcc: leaving out GPU support")
  endif()
else()
  message(STATUS "Farside: leaving out GPU support, as FARSIDE_CUDA or FARSIDE_SANITIZE asks")
endif()
if(FS_CUDA)
  if(NOT CMAKE_CUDA_ARCHITECTURES AND DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES "$ENV{CUDAARCHS}")
  elseif(NOT CMAKE_CUDA_ARCHITECTURES)
    # This machine's GPU; with none, the oldest that is supported, whose PTX runs on all later ones.
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                    OUTPUT_VARIABLE found RESULT_VARIABLE failed ERROR_QUIET)
    string(REGEX MATCHALL "[0-9]+\\.[0-9]" found "${found}")
    if(failed OR NOT found)
      set(found 7.5)
    endif()
    list(REMOVE_DUPLICATES found)
    string(REPLACE "." "" CMAKE_CUDA_ARCHITECTURES "${found}")
  endif()
  if(PROJECT_IS_TOP_LEVEL)
    set(CMAKE_CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}" CACHE STRING "GPU architectures to compile for")
    set(CMAKE_CUDA_STANDARD 17)
    enable_language(CXX CUDA)
    find_package(CUDAToolkit REQUIRED)
  endif()
  message(STATUS "Farside: GPU architectures: ${CMAKE_CUDA_ARCHITECTURES}")
endif()

# The driver is loaded at run time, so the code that calls it needs only CUDA's headers, and not nvcc.
get_filename_component(nvcc_folder "${CMAKE_CUDA_COMPILER}" REALPATH)
get_filename_component(nvcc_folder "${nvcc_folder}" DIRECTORY)
find_path(FARSIDE_CUDA_INCLUDE_DIR cudaTypedefs.h DOC "The folder that holds cuda.h and cudaTypedefs.h"
  HINTS ${CUDAToolkit_INCLUDE_DIRS} ${nvcc_folder}/.. ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
  PATH_SUFFIXES include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include targets/sbsa-linux/include ${caching})
set(FS_CUDA_HEADERS OFF)
if(FARSIDE_CUDA_INCLUDE_DIR)
  file(STRINGS ${FARSIDE_CUDA_INCLUDE_DIR}/cuda.h recent REGEX "^#define CUDA_VERSION (1[2-9]|[2-9][0-9])[0-9][0-9][0-9]")
  if(recent)
    set(FS_CUDA_HEADERS ON)
  endif()
endif()
if(FS_CUDA AND NOT FS_CUDA_HEADERS)
  message(FATAL_ERROR "GPU support needs the headers of CUDA 12 or later. "
                      "Set FARSIDE_CUDA_INCLUDE_DIR to the folder that holds cuda.h, or FARSIDE_CUDA to OFF.")
elseif(NOT FS_CUDA_HEADERS)
  message(STATUS "Farside: no headers of CUDA 12 or later: leaving out the code that calls the driver")
endif()

# For the sources that include util/cuda_driver.h. The folder comes last, or it could hide the system's headers.
function(fs_use_cuda_headers)
  if(FS_CUDA_HEADERS)
    set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS -DFS_HAVE_CUDA -idirafter${FARSIDE_CUDA_INCLUDE_DIR})
  endif()
endfunction()

# Examples, benchmarks and tests use C++ and MPI where they are at hand. When cross-compiling or fuzzing,
# the C++ compiler that is found would not match the C compiler.
if(PROJECT_IS_TOP_LEVEL AND NOT FS_CUDA AND NOT CMAKE_CROSSCOMPILING AND NOT FARSIDE_FUZZ)
  include(CheckLanguage)
  check_language(CXX)
  if(CMAKE_CXX_COMPILER)
    enable_language(CXX)
  endif()
endif()
if(PROJECT_IS_TOP_LEVEL AND CMAKE_CXX_COMPILER_LOADED)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
endif()

find_package(Threads REQUIRED)
# Nettle's HMAC authenticates every TCP connection.
find_path(FARSIDE_NETTLE_INCLUDE_DIR nettle/hmac.h DOC "The folder that holds nettle/hmac.h")
find_library(FARSIDE_NETTLE_LIBRARY nettle DOC "The Nettle library")
if(NOT FARSIDE_NETTLE_INCLUDE_DIR OR NOT FARSIDE_NETTLE_LIBRARY)
  message(FATAL_ERROR "Farside needs Nettle. Install nettle-dev (nettle-devel on Red Hat), or set CMAKE_PREFIX_PATH.")
endif()
find_package(PkgConfig)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(PMIX IMPORTED_TARGET pmix)
endif()
if(NOT PMIX_FOUND)
  message(STATUS "Farside: no PMIx headers (libpmix-dev): leaving out farside-run and start-up by PMIx")
endif()

# What all of Farside's own C code is compiled with.
add_library(fs_options INTERFACE)
target_include_directories(fs_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(fs_options INTERFACE _GNU_SOURCE FS_VERSION="${PROJECT_VERSION}")
target_compile_options(fs_options INTERFACE
  $<$<COMPILE_LANGUAGE:C>:-Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes>
  $<$<AND:$<COMPILE_LANGUAGE:C>,$<BOOL:${FARSIDE_WERROR}>>:-Werror>)
target_link_libraries(fs_options INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
