add_library(fs_util STATIC cuda.c errand.c error.c interface.c library.c patience.c)
target_link_libraries(fs_util PUBLIC fs_options)
