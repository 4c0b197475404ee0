find_package(GTest REQUIRED)
include(GoogleTest)

# A sanitizer has its own malloc and signal handlers, and reserves terabytes of addresses. Tests of those are skipped.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  set(sanitized TRUE)
  add_compile_definitions(TOPCELL_SANITIZED)
endif()

# Each folder is one program, named for the folder's last part. Tests are built unoptimised: they compile in half the
# time, and the library does the work.
function(topcell_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  cmake_path(GET folder FILENAME name)
  add_executable(${name}_test ${sources})
  topcell_options(${name}_test)
  target_compile_options(${name}_test PRIVATE -O0)
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120 PROPERTIES LABELS gtest)
endfunction()

topcell_tests(kernels topcell::topcell)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cc)
add_library(test_support STATIC ${support_sources})
topcell_options(test_support)
target_compile_options(test_support PRIVATE -O0)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC topcell::topcell GTest::gmock
                      PRIVATE ZLIB::ZLIB PNG::PNG PkgConfig::libturbojpeg)

find_package(rapidcheck REQUIRED)
topcell_tests(runtime test_support Eigen3::Eigen)
topcell_tests(runtime/ops test_support)
topcell_tests(runtime/func_graph test_support)
topcell_tests(grad test_support)
topcell_tests(dynamic/widening test_support)
topcell_tests(dynamic/cell test_support rapidcheck)
topcell_tests(dynamic/jit test_support)
topcell_tests(dynamic/functional test_support)
topcell_tests(science test_support)
topcell_tests(nn test_support)
# ThreadSanitizer's operator new cannot be replaced.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=[a-z,]*thread")
  topcell_tests(faults test_support)
endif()
add_subdirectory(large)
topcell_tests(interop test_support PNG::PNG ZLIB::ZLIB)
topcell_tests(host test_support TBB::tbb)
topcell_calls_tbb(host/host_tasks.cc)
add_subdirectory(host)

# tests/consumers/run builds these elsewhere. This gives clang-tidy and editors their commands.
enable_language(C)
add_library(consumers_for_tools OBJECT EXCLUDE_FROM_ALL consumers/consumer.c consumers/consumer.cc)
topcell_options(consumers_for_tools)
target_link_libraries(consumers_for_tools PRIVATE topcell::topcell)

if(TARGET topcell_trainer)
  topcell_tests(bench topcell_trainer)
endif()

if(TARGET topcell_command)
  find_package(nlohmann_json REQUIRED)
  topcell_tests(command test_support nlohmann_json::nlohmann_json)
  target_compile_definitions(command_test PRIVATE TOPCELL_COMMAND="$<TARGET_FILE:topcell_command>")
  add_dependencies(command_test topcell_command)
endif()

if(TOPCELL_BUILD_PROGRAMS)
  add_subdirectory(examples)
  add_subdirectory(docs)
endif()
add_subdirectory(compatibility)

if(TOPCELL_MPI)
  add_subdirectory(interop/mpi)
endif()

if(TOPCELL_ONNX)
  # The tests write their models in ONNX's own syntax, whose parser is in its full library.
  find_package(Protobuf ${topcell_protobuf_mode} REQUIRED)
  find_package(ONNX REQUIRED)
  topcell_tests(interop/onnx topcell::onnx test_support ${topcell_onnx_library} protobuf::libprotobuf)
  target_compile_definitions(onnx_test PRIVATE TOPCELL_MODELS="${PROJECT_SOURCE_DIR}/../shared/models")
  if(TOPCELL_BUILD_PROGRAMS)
    target_compile_definitions(onnx_test PRIVATE TOPCELL_COMMAND="$<TARGET_FILE:topcell_command>"
                                                 TOPCELL_FINETUNE="$<TARGET_FILE:finetune>")
    add_dependencies(onnx_test topcell_command finetune)
  endif()
endif()

if(NOT TOPCELL_FUZZ)
  add_subdirectory(fuzz)
endif()
