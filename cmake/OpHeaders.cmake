# An op's documentation stands once, in its header. So the library holds the text of the headers that declare ops, for
# `topcell_op_describe` to quote. This writes them as string literals, which interop/c/op_comments.cc includes.
file(GLOB op_headers CONFIGURE_DEPENDS include/topcell/ops/*.h)
foreach(name creation fft linalg random summary)
  list(APPEND op_headers ${PROJECT_SOURCE_DIR}/include/topcell/${name}.h)
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${op_headers})

set(literals "")
foreach(header IN LISTS op_headers)
  file(READ ${header} text)
  string(APPEND literals "R\"header(${text})header\",\n")
endforeach()
file(CONFIGURE OUTPUT ${topcell_wrappers}/op_headers.inc CONTENT "@literals@" @ONLY)
