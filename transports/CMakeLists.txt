add_library(fs_transports STATIC
  descriptors.c gpudirect.c p2p_gpu.c p2p_host.c staging.c tcp.c tcp_traffic.c topology.c topology_tree.c
  verbs_wire.c)
target_link_libraries(fs_transports PUBLIC fs_socket)

# hwloc, UCX and libibverbs are loaded at run time, so the build needs only their headers.
if(PKG_CONFIG_FOUND)
  pkg_check_modules(HWLOC QUIET hwloc>=2.1)
endif()
if(HWLOC_FOUND)
  target_include_directories(fs_transports SYSTEM PRIVATE ${HWLOC_INCLUDE_DIRS})
  target_compile_definitions(fs_transports PRIVATE FS_HAVE_HWLOC)
else()
  message(STATUS "Farside: no hwloc headers (libhwloc-dev): leaving out the search for the NIC nearest a GPU")
endif()

find_path(FARSIDE_UCX_INCLUDE_DIR ucp/api/ucp.h DOC "The folder that holds UCX's ucp/api/ucp.h")
if(FARSIDE_UCX_INCLUDE_DIR)
  target_sources(fs_transports PRIVATE ucx.c ucx_context.c ucx_devices.c ucx_library.c ucx_traffic.c)
  target_include_directories(fs_transports SYSTEM PRIVATE ${FARSIDE_UCX_INCLUDE_DIR})
else()
  message(STATUS "Farside: no UCX headers (libucx-dev): leaving out the UCX transport")
  target_sources(fs_transports PRIVATE ucx_absent.c)
endif()

find_path(FARSIDE_VERBS_INCLUDE_DIR infiniband/verbs.h DOC "The folder that holds infiniband/verbs.h")
if(FARSIDE_VERBS_INCLUDE_DIR)
  target_sources(fs_transports PRIVATE
    verbs.c verbs_device.c verbs_library.c verbs_link.c verbs_memory.c verbs_ports.c verbs_queue.c)
  target_include_directories(fs_transports SYSTEM PRIVATE ${FARSIDE_VERBS_INCLUDE_DIR})
else()
  message(STATUS "Farside: no libibverbs headers (libibverbs-dev): leaving out the verbs transport")
  target_sources(fs_transports PRIVATE verbs_absent.c)
endif()
