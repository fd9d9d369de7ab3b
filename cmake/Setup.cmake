# Build options, compiler flags and the search for dependencies.

option(FARSIDE_WERROR "Treat compiler warnings in Farside's source as errors" OFF)
set(FARSIDE_SANITIZE "" CACHE STRING "Sanitizers for host code, such as address,undefined or thread")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(FARSIDE_SANITIZE)
  add_compile_options(-fsanitize=${FARSIDE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g)
  add_link_options(-fsanitize=${FARSIDE_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(PMIX IMPORTED_TARGET pmix)
endif()
if(NOT PMIX_FOUND)
  message(STATUS "Farside: no PMIx headers (libpmix-dev): leaving out farside-run and start-up by a launcher")
endif()

# What all of Farside's own C code is compiled with.
add_library(fs_options INTERFACE)
target_include_directories(fs_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(fs_options INTERFACE _GNU_SOURCE FS_VERSION="${PROJECT_VERSION}")
target_compile_options(fs_options INTERFACE
  $<$<COMPILE_LANGUAGE:C>:-Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes>
  $<$<AND:$<COMPILE_LANGUAGE:C>,$<BOOL:${FARSIDE_WERROR}>>:-Werror>)
target_link_libraries(fs_options INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
