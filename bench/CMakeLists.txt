add_library(topcell_workloads STATIC workloads.cc)
topcell_options(topcell_workloads)
target_include_directories(topcell_workloads PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(topcell_workloads PUBLIC topcell::topcell)

add_executable(topcell_steps steps.cc)
topcell_options(topcell_steps)
set_target_properties(topcell_steps PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(topcell_steps PRIVATE topcell_workloads fmt::fmt)

add_executable(topcell_transforms transforms.cc)
topcell_options(topcell_transforms)
set_target_properties(topcell_transforms PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(topcell_transforms PRIVATE topcell::topcell fmt::fmt)

add_executable(topcell_data_speed data_speed.cc)
topcell_options(topcell_data_speed)
set_target_properties(topcell_data_speed PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(topcell_data_speed PRIVATE topcell::topcell fmt::fmt PkgConfig::libturbojpeg)

if(TOPCELL_ONNX)
  add_executable(topcell_onnx_forward onnx_forward.cc)
  topcell_options(topcell_onnx_forward)
  set_target_properties(topcell_onnx_forward PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_link_libraries(topcell_onnx_forward PRIVATE topcell::onnx fmt::fmt)
endif()

# A sanitizer has its own malloc, which the counting one would displace.
if(TOPCELL_BUILD_TESTS AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  include(Suite.cmake)
endif()
