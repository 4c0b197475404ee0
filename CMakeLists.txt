cmake_minimum_required(VERSION 3.25)
project(topcell VERSION 0.1.0 LANGUAGES CXX)

option(TOPCELL_BUILD_PROGRAMS "Build the topcell command, the examples and the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(TOPCELL_BUILD_TESTS "Build the tests" OFF)
option(TOPCELL_WERROR "Treat warnings as errors" OFF)

find_package(Eigen3 REQUIRED NO_MODULE)
find_package(TBB REQUIRED)
find_package(fmt REQUIRED)
find_package(ZLIB REQUIRED)

include(cmake/Options.cmake)
add_subdirectory(kernels)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS runtime/*.cc grad/*.cc dynamic/*.cc nn/*.cc interop/*.cc)
add_library(topcell ${sources})
add_library(topcell::topcell ALIAS topcell)
topcell_options(topcell)
target_compile_features(topcell PUBLIC cxx_std_20)
target_compile_definitions(topcell PRIVATE TOPCELL_VERSION="${PROJECT_VERSION}")
target_include_directories(topcell PUBLIC include PRIVATE .)
target_link_libraries(topcell PRIVATE topcell_kernels fmt::fmt ZLIB::ZLIB)

if(TOPCELL_BUILD_PROGRAMS)
  add_subdirectory(tools)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()

if(TOPCELL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
