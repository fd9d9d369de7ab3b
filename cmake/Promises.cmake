# Finds the tests in a shell script: each function test_PROMISE is one.

function(fs_promises_in script result)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
  file(STRINGS ${script} headings REGEX "^test_[a-z0-9_]+\\(\\)")
  list(TRANSFORM headings REPLACE "^test_([a-z0-9_]+).*" "\\1")
  set(${result} ${headings} PARENT_SCOPE)
endfunction()
