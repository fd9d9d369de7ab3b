add_library(fs_util STATIC cuda.c error.c interface.c library.c deadline.c)
target_link_libraries(fs_util PUBLIC fs_options)

# The socket layer, which socket.h describes.
add_library(fs_socket STATIC connector.c frame.c handshake.c listener.c socket.c)
target_include_directories(fs_socket SYSTEM PRIVATE ${FARSIDE_NETTLE_INCLUDE_DIR})
target_link_libraries(fs_socket PUBLIC fs_util PRIVATE ${FARSIDE_NETTLE_LIBRARY})
