add_library(fs_door STATIC door.c door_card.c door_wire.c)
target_link_libraries(fs_door PUBLIC fs_util)

add_library(fs_net STATIC issue.c memory.c net.c parcels.c peers.c records.c ring.c serve.c)
target_link_libraries(fs_net PUBLIC fs_door fs_transports)
