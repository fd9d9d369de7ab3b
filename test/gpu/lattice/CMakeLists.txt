# The example's Dslash and solver, on each machine and path. The functions are those of examples/.

if(NOT CMAKE_CXX_COMPILER_LOADED)
  fs_skipped_test(lattice.needs_cxx "no C++ compiler: leaving out the tests of the Dslash")
  return()
endif()
include(${PROJECT_SOURCE_DIR}/test/common/environment.cmake)
example_on_each_machine(physics physics.cu ${FARSIDE_GPU_TESTS})
if(NOT TARGET physics-gpu)
  fs_skipped_test(lattice.gpu "the Dslash's GPU tests are not built: they need nvcc and FARSIDE_GPU_TESTS")
endif()

# lattice_test(NAME PES PROMISE LABELS [SETTING...]). The labels are for the CPU's test.
function(lattice_test name pes promise labels)
  list(APPEND job_environment ${ARGN})
  job_test(lattice.cpu.${name} lattice ${pes} physics-cpu ${promise})
  set_property(TEST lattice.cpu.${name} APPEND PROPERTY LABELS ${labels})
  if(TARGET physics-gpu)
    job_test(lattice.gpu.${name} gpu ${pes} physics-gpu ${promise})
  endif()
endfunction()

fs_promises_in(physics.cu promises PROMISE)
foreach(promise IN LISTS promises)
  foreach(pes IN LISTS ${promise}_pes)
    set(labels ${${promise}_labels})
    if(pes EQUAL 1 OR pes GREATER 3)
      list(APPEND labels not_asan) # which makes each start slow
    endif()
    lattice_test(${promise}.on_${pes} ${pes} ${promise} "${labels}")
    if(pes EQUAL 2)
      lattice_test(${promise}.over_tcp 2 ${promise} "${labels}" FARSIDE_DISABLE_P2P=1 FARSIDE_REMOTE_TRANSPORT=tcp)
    elseif(pes EQUAL 4)
      # No labels: TSan cannot see the order that passes through the other PE of a node.
      lattice_test(${promise}.on_two_nodes 4 ${promise} "" FARSIDE_PES_PER_NODE=2 FARSIDE_REMOTE_TRANSPORT=tcp)
    endif()
  endforeach()
endforeach()
