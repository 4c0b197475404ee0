find_package(GTest REQUIRED)
include(GoogleTest)

# One program for each folder. Tests are built unoptimised: they compile in half the time, and the library does the work.
function(topcell_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_executable(${folder}_test ${sources})
  topcell_options(${folder}_test)
  target_compile_options(${folder}_test PRIVATE -O0)
  target_include_directories(${folder}_test PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${folder}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${folder}_test DISCOVERY_MODE PRE_TEST)
endfunction()

topcell_tests(kernels topcell_kernels)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cc)
add_library(test_support STATIC ${support_sources})
topcell_options(test_support)
target_compile_options(test_support PRIVATE -O0)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC topcell::topcell GTest::gmock PRIVATE ZLIB::ZLIB)

topcell_tests(ops test_support)
topcell_tests(nn test_support)
topcell_tests(interop test_support)

if(TARGET topcell_command)
  topcell_tests(tools test_support)
  target_compile_definitions(tools_test PRIVATE TOPCELL_COMMAND="$<TARGET_FILE:topcell_command>")
  add_dependencies(tools_test topcell_command)
endif()
topcell_tests(transforms test_support)
