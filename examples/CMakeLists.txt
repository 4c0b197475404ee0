find_package(CLI11 REQUIRED)

add_library(example_support STATIC support/program.cc support/progress.cc)
topcell_options(example_support)
target_include_directories(example_support PUBLIC .)
target_link_libraries(example_support PRIVATE CLI11::CLI11)
# It runs once, and optimising CLI11 would triple its compile time.
set_source_files_properties(support/program.cc PROPERTIES COMPILE_OPTIONS -O0)

foreach(name fashion_mnist spirals char_model pinn maml custom_op adapter)
  add_executable(${name} ${name}.cc)
  topcell_options(${name})
  target_link_libraries(${name} PRIVATE topcell::topcell example_support)
endforeach()

if(TOPCELL_MPI)
  add_executable(fashion_mnist_mpi fashion_mnist_mpi.cc)
  topcell_options(fashion_mnist_mpi)
  target_link_libraries(fashion_mnist_mpi PRIVATE topcell::mpi example_support)
endif()
