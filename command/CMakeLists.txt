find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(topcell_command ${sources})
topcell_options(topcell_command)
set_target_properties(topcell_command PROPERTIES OUTPUT_NAME topcell RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_definitions(topcell_command PRIVATE TOPCELL_OWN_SOURCE)
target_include_directories(topcell_command PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(topcell_command PRIVATE topcell::topcell CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
# It runs once, and optimising CLI11 would triple its compile time.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)

if(TOPCELL_ONNX)
  target_link_libraries(topcell_command PRIVATE topcell::onnx)
  set_source_files_properties(onnx_file.cc PROPERTIES COMPILE_DEFINITIONS TOPCELL_WITH_ONNX)
endif()
