# shellcheck shell=bash
# CMake projects find an installation that was moved, under Farside's name and under NVSHMEM's.
# shellcheck source=test/build/helpers.sh
source "${BASH_SOURCE[0]%/*}/helpers.sh"

# project LANGUAGES: starts a project, whose further lines are the input.
project() {
    printf 'cmake_minimum_required(VERSION 3.22)\nproject(user LANGUAGES %s)\n' "$1" >CMakeLists.txt
    cat >>CMakeLists.txt
    cp "$SOURCE"/test/build/{ring.c,job.c,part.cu} .
}

build() {
    quietly "$CMAKE" -S . -B build "$@"
    quietly "$CMAKE" --build build
}

test_find_package_gives_farside() {
    prefix=$(install_and_move)
    mv "$prefix" "with space"
    project C <<'END'
find_package(Farside 1 QUIET)
if(Farside_FOUND)
  message(FATAL_ERROR "another major version was accepted")
endif()
find_package(Farside 0.1 REQUIRED)
find_package(Farside REQUIRED)
add_executable(ring ring.c)
add_executable(job job.c)
target_link_libraries(ring Farside::farside)
target_link_libraries(job Farside::farside ${CMAKE_DL_LIBS})
END
    build -DCMAKE_PREFIX_PATH="$PWD/with space"
    runs "$PWD/with space" build/ring
    runs "$PWD/with space" build/job
}

test_find_package_gives_nvshmems_targets() {
    prefix=$(install_and_move)
    project C <<'END'
find_package(NVSHMEM REQUIRED)
find_package(NVSHMEM REQUIRED)
add_library(nvshmem ALIAS nvshmem::nvshmem)
foreach(name nvshmem nvshmem_host nvshmem_device)
  add_executable(with_${name} job.c)
  target_link_libraries(with_${name} nvshmem::${name} ${CMAKE_DL_LIBS})
  add_custom_target(${name}_is_a_file ALL test -f $<TARGET_FILE:nvshmem::${name}>)
endforeach()
add_executable(with_variables job.c)
target_include_directories(with_variables PRIVATE ${NVSHMEM_INCLUDE_DIR})
target_link_directories(with_variables PRIVATE ${NVSHMEM_LIB_DIR})
target_link_libraries(with_variables nvshmem_host nvshmem_device ${CMAKE_DL_LIBS})
file(WRITE version.c "#include <nvshmem.h>
  _Static_assert(NVSHMEM_VENDOR_VERSION ==
    ${NVSHMEM_VERSION_MAJOR} * 10000 + ${NVSHMEM_VERSION_MINOR} * 100 + ${NVSHMEM_VERSION_PATCH}, \"version\");")
target_sources(with_nvshmem PRIVATE version.c)
END
    build -DNVSHMEM_ROOT="$prefix"
    local program
    for program in build/with_*; do runs "$prefix" "$program"; done
}

test_each_target_links_with_an_old_gnu_ld() {
    need_old_ld
    echo 'int nvshmem_n_pes(void); int fs_late_part(void) { return nvshmem_n_pes(); }' >late.c
    project C <<'END'
find_package(Farside REQUIRED)
find_package(NVSHMEM REQUIRED)
find_library(found nvshmem PATHS ${NVSHMEM_LIB_DIR} NO_DEFAULT_PATH REQUIRED)
foreach(library Farside::farside nvshmem::nvshmem nvshmem::nvshmem_host nvshmem::nvshmem_device ${found})
  string(MAKE_C_IDENTIFIER ${library} name)
  add_library(${name} MODULE late.c)
  target_link_libraries(${name} ${library})
endforeach()
add_executable(job job.c)
target_link_libraries(job nvshmem::nvshmem ${CMAKE_DL_LIBS})
END
    build -DCMAKE_PREFIX_PATH="$BUILD" -DCMAKE_MODULE_LINKER_FLAGS="-B$PWD/old -nostdlib -Wl,--no-undefined"
    runs "$BUILD" build/job build/lib*.so
}

# As Open MPI's does, beside its mpi.h.
test_farsides_headers_win_over_another_targets() {
    mkdir -p other/mpp
    echo '#error This is the other OpenSHMEM.' | tee other/{,mpp/}{shmem,shmemx,pshmem}.h >/dev/null
    printf '#include <%s.h>\n' shmem shmemx pshmem >user.c
    printf '#include <mpp/shmem.h>\n' >old.c
    project C <<'END'
find_package(Farside REQUIRED)
find_package(NVSHMEM REQUIRED)
add_library(other INTERFACE IMPORTED)
target_include_directories(other INTERFACE ${CMAKE_SOURCE_DIR}/other)
add_library(alone OBJECT user.c $<$<VERSION_GREATER_EQUAL:${CMAKE_VERSION},3.23>:old.c>)
target_link_libraries(alone other Farside::farside)
add_library(mixed OBJECT user.c)
target_link_libraries(mixed other nvshmem::nvshmem Farside::farside)
END
    build -DCMAKE_PREFIX_PATH="$BUILD"
}

# Also when the last unit comes from a static library.
test_each_target_retries_after_the_last_unit() {
    prefix=$(install_and_move)
    write_unit
    echo 'extern int fs_unit; int *fs_user = &fs_unit;' >user.c
    project C <<'END'
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
find_package(Farside REQUIRED)
find_package(NVSHMEM REQUIRED)
foreach(target Farside::farside nvshmem::nvshmem nvshmem::nvshmem_host nvshmem::nvshmem_device)
  string(MAKE_C_IDENTIFIER ${target} name)
  add_library(unit_${name} STATIC unit.c)
  target_link_libraries(unit_${name} PRIVATE ${target})
  add_library(${name} MODULE user.c)
  target_link_libraries(${name} unit_${name})
endforeach()
END
    build -DCMAKE_PREFIX_PATH="$prefix"
    local library
    for library in build/lib*.so; do retries_last "$library"; done
}

# finds PREFIX ARGUMENTS [CMAKE_OPTION...]: whether find_package(NVSHMEM ARGUMENTS) finds that prefix.
finds() {
    rm -rf build found
    project NONE <<END
find_package(NVSHMEM $2)
file(WRITE found "\${NVSHMEM_FOUND} \${NVSHMEM_INCLUDE_DIR} \${NVSHMEM_LIB_DIR} \${NVSHMEM_BIN_DIR}")
END
    quietly "$CMAKE" -S . -B build "${@:3}"
    local root
    root=$(realpath "$1")
    [[ $(<found) == "1 $root/include $root/lib $root/bin" ]]
}

# shellcheck disable=SC2016 # CMake expands them
test_nvshmem_is_found_by_each_kind_of_hint() {
    prefix=$(install_and_move)
    NVSHMEM_HOME=$prefix finds "$prefix" 'HINTS $ENV{NVSHMEM_HOME}' || fail "a prefix as a hint"
    NVSHMEM_HOME=$prefix finds "$prefix" 'HINTS $ENV{NVSHMEM_HOME}/lib/cmake/nvshmem' || fail "its folder as a hint"
    NVSHMEM_ROOT=$prefix finds "$prefix" '' || fail "NVSHMEM_ROOT in the environment"
    PATH=$prefix/bin:$PATH finds "$prefix" '' || fail "PATH"
    finds "$prefix" CONFIG -DNVSHMEM_DIR="$prefix/lib/cmake/nvshmem" || fail "NVSHMEM_DIR"
    finds "$prefix" '' -DCMAKE_PREFIX_PATH="$prefix" || fail "CMAKE_PREFIX_PATH"
    finds "$BUILD" '' -DNVSHMEM_ROOT="$BUILD" || fail "the build folder"
}

test_nvshmem_meets_requests_for_older_versions() {
    local version
    for version in 2.10 3 3.4.5 3.0...4; do
        finds "$BUILD" "$version" -DNVSHMEM_ROOT="$BUILD" || fail "$version was refused"
    done
    ! finds "$BUILD" 4 -DNVSHMEM_ROOT="$BUILD" || fail "4 was accepted"
}

# CMake runs the device link itself, with only some of the libraries.
# labels: cuda
test_cuda_projects_link_what_find_library_gives() {
    need_cuda
    prefix=$(install_and_move)
    project "C CUDA" <<'END'
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CUDA_SEPARABLE_COMPILATION ON)
find_package(NVSHMEM REQUIRED)
include_directories(${NVSHMEM_INCLUDE_DIR})
foreach(name nvshmem libnvshmem.a nvshmem_host nvshmem_device)
  find_library(${name}_file ${name} PATHS ${NVSHMEM_LIB_DIR} NO_DEFAULT_PATH REQUIRED)
endforeach()
add_library(archive STATIC IMPORTED)
add_library(host SHARED IMPORTED)
add_library(device STATIC IMPORTED)
set_target_properties(archive PROPERTIES IMPORTED_LOCATION ${libnvshmem.a_file})
set_target_properties(host PROPERTIES IMPORTED_LOCATION ${nvshmem_host_file})
set_target_properties(device PROPERTIES IMPORTED_LOCATION ${nvshmem_device_file})

add_library(part OBJECT part.cu)
function(library name)
  add_library(${name} SHARED $<TARGET_OBJECTS:part>)
  set_target_properties(${name} PROPERTIES CUDA_RESOLVE_DEVICE_SYMBOLS ON)
  target_link_libraries(${name} ${ARGN})
  target_link_options(${name} PRIVATE $<HOST_LINK:LINKER:--no-undefined>)
endfunction()
library(by_name ${nvshmem_file})
library(by_archive archive)
library(by_pair host device)
library(by_targets nvshmem::nvshmem_host nvshmem::nvshmem_device)
add_executable(job job.c)
target_link_libraries(job ${nvshmem_file} ${CMAKE_DL_LIBS})
END
    build -DNVSHMEM_ROOT="$prefix" -DCMAKE_CUDA_COMPILER="$NVCC" -DCMAKE_CUDA_ARCHITECTURES="$(architecture)"
    runs "$prefix" build/job build/libby_{name,archive,pair,targets}.so
}
