include(${PROJECT_SOURCE_DIR}/cmake/Wide.cmake)

file(GLOB sources CONFIGURE_DEPENDS machine/*.cc layout/*.cc families/*.cc)
topcell_objects(topcell_kernels ${sources})
target_compile_options(topcell_kernels PRIVATE -fno-math-errno)
target_link_libraries(topcell_kernels PRIVATE TBB::tbb)
topcell_add_to_core(topcell_kernels $<TARGET_OBJECTS:topcell_kernels>)

# A definition keeps this file out of a unity build. It stays out without one too, so that no other files meet it.
set_source_files_properties(families/map_functions.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
file(GLOB science_sources CONFIGURE_DEPENDS science/*.cc)
if(TOPCELL_SCIENCE AND science_sources)
  set_source_files_properties(families/map_functions.cc PROPERTIES COMPILE_DEFINITIONS TOPCELL_SCIENCE)
  topcell_objects(topcell_science_kernels ${science_sources})
  target_compile_options(topcell_science_kernels PRIVATE -fno-math-errno)
  # Under their own name, the linker would merge Eigen's functions with a host's, which may be built otherwise.
  target_compile_definitions(topcell_science_kernels PRIVATE Eigen=topcell_eigen)
  target_link_libraries(topcell_science_kernels PRIVATE Eigen3::Eigen topcell_kernels)
  topcell_add_to_core(topcell_science_kernels $<TARGET_OBJECTS:topcell_science_kernels>)
endif()

# ThreadSanitizer cannot see oneTBB's synchronisation, so such a file tells it of each fork and join with a Handover.
function(topcell_calls_tbb source)
  if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=[a-z,]*thread")
    set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread
                                                     COMPILE_DEFINITIONS TOPCELL_THREAD_SANITIZER)
  endif()
endfunction()
topcell_calls_tbb(machine/threads.cc)

file(GLOB wide_sources CONFIGURE_DEPENDS wide/*.cc)
topcell_wide_sources(topcell_kernels "${wide_sources}")
