find_package(benchmark REQUIRED)

add_library(topcell_trainer STATIC allocations.cc trainer.cc)
topcell_options(topcell_trainer)
target_link_libraries(topcell_trainer PUBLIC topcell_workloads)

add_executable(topcell_bench suite.cc retrace.cc sweeps.cc ops.cc c_calls.cc kernels.cc)
topcell_options(topcell_bench)
target_link_libraries(topcell_bench PRIVATE topcell_trainer benchmark::benchmark)

add_executable(topcell_memory memory.cc)
topcell_options(topcell_memory)
target_link_libraries(topcell_memory PRIVATE topcell_workloads fmt::fmt)

add_executable(topcell_single_ops single_ops/cases.cc)
topcell_options(topcell_single_ops)
target_compile_options(topcell_single_ops PRIVATE -O1)
target_include_directories(topcell_single_ops PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(topcell_single_ops PRIVATE topcell::topcell)

set_target_properties(topcell_bench topcell_memory topcell_single_ops
                      PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
