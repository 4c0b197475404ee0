add_library(topcell_workloads STATIC workloads.cc)
topcell_options(topcell_workloads)
target_include_directories(topcell_workloads PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(topcell_workloads PUBLIC topcell::topcell)

add_executable(topcell_steps steps.cc)
topcell_options(topcell_steps)
set_target_properties(topcell_steps PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(topcell_steps PRIVATE topcell_workloads fmt::fmt)

# A sanitizer has its own malloc, which the counting one would displace.
if(TOPCELL_BUILD_TESTS AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  include(Suite.cmake)
endif()
