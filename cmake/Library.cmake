set(topcell_kind static)
if(BUILD_SHARED_LIBS)
  set(topcell_kind shared)
endif()

# Note [Exports]
# The library is compiled with hidden symbols, and reads each public header through a wrapper that makes its
# declarations visible. So whatever include/topcell/ declares is exported, and no header needs a mark.
set(topcell_wrappers ${CMAKE_BINARY_DIR}/CMakeFiles/topcell_exported)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include include/*.h)
foreach(header IN LISTS headers)
  file(CONFIGURE OUTPUT ${topcell_wrappers}/${header} CONTENT [[
#include "cmake/private_classes.h"
#pragma GCC visibility push(default)
#include_next <${header}>
#pragma GCC visibility pop
]])
endforeach()

# Note [Thread-local variables]
# An op reads several, and in position-independent code each read would be a call. The initial-exec model makes it a
# load, but `dlopen` must then fit all of ours into a reserve of about 1,600 bytes that the whole process shares. So keep
# them few and small.

# Objects that serve a static and a shared library alike.
function(topcell_objects target)
  add_library(${target} OBJECT ${ARGN})
  topcell_options(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden
                                             VISIBILITY_INLINES_HIDDEN ON)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition
                                           $<$<BOOL:${TOPCELL_STATIC_TLS}>:-ftls-model=initial-exec>)
  target_compile_definitions(${target} PRIVATE TOPCELL_OWN_SOURCE)
  target_include_directories(${target} PRIVATE ${topcell_wrappers} ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})
endfunction()

# topcell_library(NAME SOURCE...)
# The core, or an optional component such as `topcell_onnx`, which users link as `topcell::onnx` and find with
# `find_package(topcell COMPONENTS onnx)`. The sources are compiled once, in NAME_objects, for NAME_static and
# NAME_shared; BUILD_SHARED_LIBS says which of those is installed. A component can call only the core's public API.
function(topcell_library name)
  topcell_objects(${name}_objects ${ARGN})
  string(REPLACE topcell_ "" part ${name})
  foreach(kind static shared)
    set(target ${name}_${kind})
    string(TOUPPER ${kind} type)
    add_library(${target} ${type} $<TARGET_OBJECTS:${name}_objects>)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} EXPORT_NAME ${part}
                          ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
    if(NOT PROJECT_IS_TOP_LEVEL AND NOT kind STREQUAL topcell_kind)
      set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
    endif()
    if(name STREQUAL "topcell")
      target_compile_features(${target} PUBLIC cxx_std_20)
      target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    else()
      target_link_libraries(${target} PUBLIC topcell_${kind})
    endif()
  endforeach()

  # Sources keep working from one minor version to the next, but must be compiled again.
  set_target_properties(${name}_shared PROPERTIES VERSION ${PROJECT_VERSION} INSTALL_RPATH $ORIGIN
                                                  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
    set(script ${PROJECT_SOURCE_DIR}/cmake/exports.map)
    set_property(TARGET ${name}_shared PROPERTY LINK_DEPENDS ${script})
    # oneTBB's workers outlive a dlclose, and would crash if their code went with it.
    target_link_options(${name}_shared PRIVATE LINKER:-z,nodelete,-Bsymbolic-functions,--version-script=${script})
    target_link_options(${name}_static INTERFACE LINKER:-z,nodelete)
  endif()

  # Our own programs and tests use internals, which only the static library offers.
  if(TOPCELL_BUILD_PROGRAMS OR TOPCELL_BUILD_TESTS)
    add_library(topcell::${part} ALIAS ${name}_static)
  else()
    add_library(topcell::${part} ALIAS ${name}_${topcell_kind})
  endif()
  set_property(GLOBAL APPEND PROPERTY topcell_libraries ${name})
endfunction()

# Adds object files, which the target `maker` builds, to both kinds of the core.
function(topcell_add_to_core maker files)
  foreach(kind static shared)
    target_sources(topcell_${kind} PRIVATE ${files})
    add_dependencies(topcell_${kind} ${maker})
  endforeach()
endfunction()

# topcell_depends(NAME TARGET [PLAIN | PACKAGE ARGUMENT...] [MODULE NAME] [DEBIAN NAME])
# Finds and links a library that NAME uses privately, and notes what a user of the installed static library then needs:
# the arguments of `find_package`, pkg-config's module, and Debian's package. Without PACKAGE it is found through
# pkg-config, and TARGET is PkgConfig::MODULE. A library of headers alone is simply linked to NAME_objects.
# A PLAIN library has files for neither CMake nor pkg-config, so it is linked as -lTARGET.
function(topcell_depends name target)
  cmake_parse_arguments(PARSE_ARGV 2 its PLAIN "MODULE;DEBIAN" PACKAGE)
  set(finding "")
  if(its_PLAIN)
    find_library(TOPCELL_LIBRARY_${target} ${target} REQUIRED)
    set_property(TARGET ${name}_static APPEND PROPERTY topcell_link_flags -l${target})
  elseif(its_PACKAGE)
    find_package(${its_PACKAGE} REQUIRED)
    list(INSERT its_PACKAGE 1 QUIET)
    list(JOIN its_PACKAGE " " arguments)
    set(finding "find_package(${arguments})\n")
  else()
    find_package(PkgConfig REQUIRED)
    pkg_check_modules(${its_MODULE} REQUIRED IMPORTED_TARGET ${its_MODULE})
    string(CONCAT finding "find_package(PkgConfig QUIET)\nif(PKG_CONFIG_FOUND)\n"
                          "  pkg_check_modules(${its_MODULE} QUIET IMPORTED_TARGET ${its_MODULE})\nendif()\n")
  endif()
  # `find_dependency` would fail the whole package, even for a component that is optional. topcell-config.cmake decides.
  if(NOT its_PLAIN)
    string(APPEND finding "if(NOT TARGET ${target})\n"
                          "  set(topcell_lack \"links ${target}, which was not found\")\n  return()\nendif()\n")
  endif()
  foreach(kind objects static shared)
    target_link_libraries(${name}_${kind} PRIVATE ${target})
  endforeach()
  set_property(TARGET ${name}_static APPEND_STRING PROPERTY topcell_finding "${finding}")
  set_property(TARGET ${name}_static APPEND PROPERTY topcell_modules ${its_MODULE})
  set_property(TARGET ${name}_static APPEND PROPERTY topcell_debian ${its_DEBIAN})
endfunction()
