if(PMIX_FOUND)
  add_subdirectory(run)
endif()
