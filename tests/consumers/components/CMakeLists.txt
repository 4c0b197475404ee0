# Calls `find_package(topcell ${ASKED})`, and writes what it found into the file `found`.
cmake_minimum_required(VERSION 3.25)
project(components LANGUAGES CXX)

find_package(topcell ${ASKED})

set(found "")
foreach(name topcell topcell_onnx topcell_mpi topcell_unheard_of)
  if(${name}_FOUND)
    list(APPEND found ${name})
  endif()
endforeach()
file(WRITE ${PROJECT_BINARY_DIR}/found "${found}")
