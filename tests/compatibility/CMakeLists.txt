# The shared library shows that all of the API is exported.
function(compatibility_program name)
  add_executable(${name} ${ARGN})
  topcell_options(${name})
  target_compile_options(${name} PRIVATE -O0)
  target_compile_definitions(${name} PRIVATE TOPCELL_STORED_FILES="${CMAKE_CURRENT_FUNCTION_LIST_DIR}/files")
  target_link_libraries(${name} PRIVATE topcell_shared GTest::gmock GTest::gtest_main)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
compatibility_program(compatibility_test ${sources})
target_link_libraries(compatibility_test PRIVATE Eigen3::Eigen dlpack::dlpack)
# As one unit, it reads the headers once.
set_target_properties(compatibility_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
gtest_discover_tests(compatibility_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120 PROPERTIES LABELS gtest)

if(TARGET topcell_command)
  target_compile_definitions(compatibility_test PRIVATE TOPCELL_COMMAND="$<TARGET_FILE:topcell_command>")
  add_dependencies(compatibility_test topcell_command)
endif()

if(TOPCELL_ONNX)
  target_sources(compatibility_test PRIVATE components/onnx_test.cc)
  target_link_libraries(compatibility_test PRIVATE topcell_onnx_shared)
endif()

# tests/mpi runs it.
if(TOPCELL_MPI)
  compatibility_program(compatibility_mpi_test components/mpi_test.cc)
  target_link_libraries(compatibility_mpi_test PRIVATE topcell_mpi_shared)
endif()
