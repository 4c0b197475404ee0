# The code of the manual, taken from its pages. CONTRIBUTING.md says how to write a block.
find_package(Python3 REQUIRED)
enable_language(C)
set(python ${Python3_EXECUTABLE} -B)
set(here ${CMAKE_CURRENT_SOURCE_DIR})

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
list(PREPEND pages ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md ${PROJECT_SOURCE_DIR}/CONTRIBUTING.md)
add_test(NAME Docs.LinksAndLanguages COMMAND ${python} ${here}/check_pages.py ${pages})
add_test(NAME Docs.IncludesFollowTheDiagram COMMAND ${python} ${PROJECT_SOURCE_DIR}/tools/check-includes)
add_test(NAME Docs.TheIncludeCheckFindsEachFault COMMAND ${python} ${here}/check_includes_test.py)

if(NOT TOPCELL_MPI)
  list(FILTER pages EXCLUDE REGEX "/distributed\\.md$")
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages} extract.py pages.py)
execute_process(COMMAND ${python} ${here}/extract.py ${CMAKE_CURRENT_BINARY_DIR} ${pages} OUTPUT_VARIABLE sources
                COMMAND_ERROR_IS_FATAL ANY)

# The linter reads the compile commands, and these files are not ours to lint: a fragment shows what it leaves unused.
set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)
set(CMAKE_C_STANDARD 99)
add_library(docs_fragments OBJECT)
target_include_directories(docs_fragments PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(docs_fragments PRIVATE topcell::topcell Eigen3::Eigen TBB::tbb $<TARGET_NAME_IF_EXISTS:topcell::mpi>)
topcell_options(docs_fragments)
target_compile_options(docs_fragments PRIVATE -O0 -Wno-unused-variable -Wno-unused-but-set-variable)

foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  if(name STREQUAL "fragments")
    target_sources(docs_fragments PRIVATE ${source})
    continue()
  endif()
  add_executable(docs_${name} ${source})
  set_target_properties(docs_${name} PROPERTIES OUTPUT_NAME ${name} LINKER_LANGUAGE CXX)
  topcell_options(docs_${name})
  target_compile_options(docs_${name} PRIVATE -O0)
  target_link_libraries(docs_${name} PRIVATE topcell_shared)
endforeach()

foreach(page IN LISTS pages)
  cmake_path(GET page STEM name)
  file(STRINGS ${page} runnable REGEX "^ *```console|int main\\(")
  if(runnable)
    add_test(NAME Docs.Output.${name} COMMAND ${python} ${here}/check_output.py ${page} ${CMAKE_CURRENT_BINARY_DIR}
                                              $<TARGET_FILE:topcell_command> ${CMAKE_CROSSCOMPILING_EMULATOR})
  endif()
endforeach()
