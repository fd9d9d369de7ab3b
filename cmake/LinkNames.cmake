# The names that programs link. All lead to libfarside_core.so.0, so a process has one runtime however its parts
# were linked.
#
#   libfarside.so                 script --> libfarside_shmem.so.0 --+
#   libnvshmem.so, .a             script --> libfarside_nvshmem.so.0 +--> libfarside_core.so.0
#   libnvshmem_host.so            symbolic link ---------------------+
#   libnvshmem_device.so          symbolic link to farside_retry.o, since device code is in the headers
#   libnvshmem_device.a           empty archive, since JIT linkers take nothing else for a library
#
# Each script and each CMake target adds farside_retry.o, for the reason that host/gpu/module_retry.c gives.

# Makes symbolic links to FILE in a FOLDER of the build and of the installation.
function(fs_other_names folder file)
  foreach(name IN LISTS ARGN)
    file(CREATE_LINK ${file} ${PROJECT_BINARY_DIR}/${folder}/${name} SYMBOLIC)
    install(FILES ${PROJECT_BINARY_DIR}/${folder}/${name} DESTINATION ${folder})
  endforeach()
endfunction()

# Linkers look for a script's inputs beside it, but GNU ld before 2.35 only in the -L folders. So no CMake target
# names a script. ldconfig passes over a file that says "GNU ld script", and nvlink over one that it does not know,
# but only if that is longer than an ELF header.
function(fs_linker_script name)
  set(script ${PROJECT_BINARY_DIR}/lib/${name})
  list(JOIN ARGN " " inputs)
  file(CONFIGURE OUTPUT ${script}
       CONTENT "/* GNU ld script. It stands for these files of Farside's, in this folder. */\nINPUT(${inputs})\n")
  install(FILES ${script} DESTINATION lib)
endfunction()

fs_linker_script(libfarside.so "AS_NEEDED(libfarside_shmem.so.0)" libfarside_core.so.0 farside_retry.o)
foreach(suffix a so) # nvlink warns if all that -l finds is a .a that is no archive
  fs_linker_script(libnvshmem.${suffix} libfarside_nvshmem.so.0 farside_retry.o)
endforeach()
fs_other_names(lib libfarside_core.so.0 libnvshmem_host.so)

# Linkers know a file by its content. -l prefers this one, and links an object whether or not it is needed.
fs_other_names(lib farside_retry.o libnvshmem_device.so)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/lib/libnvshmem_device.a CONTENT "!<arch>\n")
install(FILES ${PROJECT_BINARY_DIR}/lib/libnvshmem_device.a DESTINATION lib)

# NVSHMEM's libnvshmem.a was static, so the programs that link it set no search path. A linker records the whole
# path of a script's input that has no soname. This one is an ELF filter: it only lists the names, and the loader
# takes each from libfarside_core, which it finds beside the filter unless the process has it already.
set(names ${PROJECT_BINARY_DIR}/filter_names.h)
add_custom_command(OUTPUT ${names}
  COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:farside_core> -DOUTPUT=${names}
          -P ${CMAKE_CURRENT_LIST_DIR}/FilterNames.cmake
  DEPENDS farside_core ${CMAKE_CURRENT_LIST_DIR}/FilterNames.cmake
  COMMENT "Listing the names that -lnvshmem gives"
  VERBATIM)
configure_file(${CMAKE_CURRENT_LIST_DIR}/filter.c.in filter.c COPYONLY)
add_library(farside_nvshmem MODULE ${PROJECT_BINARY_DIR}/filter.c ${names})
target_link_options(farside_nvshmem PRIVATE
  LINKER:--filter=libfarside_core.so.0 LINKER:--version-script=${PROJECT_SOURCE_DIR}/host/api/core.map)
set_target_properties(farside_nvshmem PROPERTIES
  SUFFIX .so.0 NO_SONAME ON INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)

install(TARGETS farside_core farside_shmem farside_nvshmem DESTINATION lib)

# It is linked by its path, since CMake would put a target's objects before a program's static libraries.
set(retry ${PROJECT_BINARY_DIR}/lib/farside_retry.o)
add_library(fs_module_retry OBJECT ${PROJECT_SOURCE_DIR}/host/gpu/module_retry.c)
target_link_libraries(fs_module_retry PRIVATE fs_options)
target_compile_options(fs_module_retry PRIVATE -fno-lto) # for any compiler's linker
add_custom_command(OUTPUT ${retry} COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_OBJECTS:fs_module_retry> ${retry}
                   DEPENDS fs_module_retry $<TARGET_OBJECTS:fs_module_retry> VERBATIM)
add_custom_target(farside_retry DEPENDS ${retry})
add_dependencies(farside_core farside_retry)
target_link_libraries(farside_core INTERFACE ${retry})
install(FILES ${retry} DESTINATION lib)

# The targets that find_package gives, for the projects that hold Farside as a folder.
add_library(farside INTERFACE)
target_link_libraries(farside INTERFACE farside_shmem)
add_library(Farside::farside ALIAS farside)
foreach(name nvshmem nvshmem_host nvshmem_device)
  if(NOT TARGET nvshmem::${name})
    add_library(nvshmem::${name} ALIAS farside_core)
  endif()
endforeach()
