include(${PROJECT_SOURCE_DIR}/cmake/Wide.cmake)
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(topcell_kernels STATIC ${sources})
topcell_options(topcell_kernels)
set_target_properties(topcell_kernels PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(topcell_kernels PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
                                                  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_options(topcell_kernels PRIVATE -fno-math-errno -fno-semantic-interposition)
target_link_libraries(topcell_kernels PRIVATE TBB::tbb Threads::Threads)
# oneTBB's workers outlive a dlclose, and would crash if their code went with it.
target_link_options(topcell_kernels INTERFACE $<$<PLATFORM_ID:Linux>:LINKER:-z,nodelete>)

# ThreadSanitizer cannot see oneTBB's synchronisation, so threads.cc tells it of each fork and join.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=[a-z,]*thread")
  set_source_files_properties(threads.cc PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread
                                                    COMPILE_DEFINITIONS TOPCELL_THREAD_SANITIZER)
endif()

file(GLOB wide_sources CONFIGURE_DEPENDS wide/*.cc)
topcell_wide_sources(topcell_kernels "${wide_sources}")
