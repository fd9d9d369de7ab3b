# What the suites share. assertions.h and random.h need no library.

add_library(fs_test_runner STATIC main.c runner.c)
target_link_libraries(fs_test_runner PUBLIC fs_options)

add_library(fs_test_oracle STATIC oracle.c)
target_link_libraries(fs_test_oracle PRIVATE fs_options m)
