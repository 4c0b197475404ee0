# What a host's process may expect of the library. The programs here each need a process of their own.

# Debian 12's c++filt cannot read how Clang 19 mangles a constrained template.
set(demangler c++filt)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-prog-name=llvm-cxxfilt OUTPUT_VARIABLE demangler
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
add_test(NAME Host.OnlyThePublicApiIsExported
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_symbols $<TARGET_FILE:topcell_shared> $<TARGET_FILE:topcell_static>
                 ${demangler})

# AddressSanitizer replaces the whole process's malloc, so it sees the library's double frees and leaks too.
add_library(host_program_options INTERFACE)
target_compile_options(host_program_options INTERFACE -O0)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT sanitized AND NOT CMAKE_CROSSCOMPILING)
  target_compile_options(host_program_options INTERFACE -fsanitize=address)
  target_link_options(host_program_options INTERFACE -fsanitize=address)
endif()

add_library(host_guest OBJECT programs/guest.cc)
set_target_properties(host_guest PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(host_guest PRIVATE topcell::topcell host_program_options)
add_executable(host_linker programs/linker.cc)
target_link_libraries(host_linker PRIVATE host_guest topcell::topcell host_program_options)
add_test(NAME Host.GlobalsAndEndedThreadsExitCleanly COMMAND host_linker)
add_executable(host_loader programs/loader.cc)
target_link_libraries(host_loader PRIVATE host_program_options ${CMAKE_DL_LIBS})

foreach(kind static shared)
  add_library(host_plugin_${kind} MODULE)
  target_link_libraries(host_plugin_${kind} PRIVATE host_guest topcell_${kind} host_program_options)
  add_test(NAME Host.APluginTrainsAndIsUnloaded/${kind} COMMAND host_loader $<TARGET_FILE:host_plugin_${kind}>)
endforeach()
# It does not see the library's reads, so freed memory is overwritten.
set_tests_properties(Host.GlobalsAndEndedThreadsExitCleanly Host.APluginTrainsAndIsUnloaded/static
                     Host.APluginTrainsAndIsUnloaded/shared PROPERTIES ENVIRONMENT ASAN_OPTIONS=max_free_fill_size=65536)

# Unoptimised, so that Eigen's functions are not inlined, and the linker could mistake them for the kernels' own.
function(eigen_host name isa)
  add_executable(${name} programs/eigen_host.cc)
  topcell_options(${name})
  target_compile_options(${name} PRIVATE -O0 ${ARGN})
  target_link_libraries(${name} PRIVATE topcell::topcell Eigen3::Eigen)
  add_test(NAME Host.ItsOwnEigenWorksBesideOurs/${isa} COMMAND ${name})
  set_tests_properties(Host.ItsOwnEigenWorksBesideOurs/${isa} PROPERTIES ENVIRONMENT TOPCELL_ISA=${isa}
                                                                         SKIP_RETURN_CODE 77)
endfunction()

eigen_host(host_without_avx avx512)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|amd64")
  eigen_host(host_with_avx baseline -mavx2 -mfma)
endif()

foreach(target host_guest host_linker host_loader)
  topcell_options(${target})
endforeach()
