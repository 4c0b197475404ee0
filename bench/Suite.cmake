find_package(benchmark REQUIRED)

add_library(topcell_trainer STATIC allocations.cc trainer.cc)
topcell_options(topcell_trainer)
target_link_libraries(topcell_trainer PUBLIC topcell_workloads)

add_executable(topcell_bench suite.cc retrace.cc sweeps.cc ops.cc kernels.cc)
topcell_options(topcell_bench)
target_link_libraries(topcell_bench PRIVATE topcell_trainer benchmark::benchmark)

add_executable(topcell_memory memory.cc)
topcell_options(topcell_memory)
target_link_libraries(topcell_memory PRIVATE topcell_workloads fmt::fmt)

set_target_properties(topcell_bench topcell_memory PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
