# Built with the other tests, and never registered with CTest.
add_executable(large_test large_test.cc)
topcell_options(large_test)
target_link_libraries(large_test PRIVATE test_support GTest::gtest_main)
