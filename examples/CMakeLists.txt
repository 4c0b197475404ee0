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

find_package(nlohmann_json REQUIRED)
add_executable(llama llama/main.cc llama/config.cc)
topcell_options(llama)
target_link_libraries(llama PRIVATE topcell::topcell example_support nlohmann_json::nlohmann_json)

if(TOPCELL_ONNX)
  add_executable(finetune finetune.cc)
  topcell_options(finetune)
  target_link_libraries(finetune PRIVATE topcell::onnx example_support)
endif()

if(TOPCELL_MPI)
  add_executable(fashion_mnist_mpi fashion_mnist_mpi.cc)
  topcell_options(fashion_mnist_mpi)
  target_link_libraries(fashion_mnist_mpi PRIVATE topcell::mpi example_support)
endif()

enable_language(C)
add_executable(embed_c embed_c/main.c)
set_target_properties(embed_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(embed_c PRIVATE -Wall -Wextra -pedantic $<$<BOOL:${TOPCELL_WERROR}>:-Werror>)
target_link_libraries(embed_c PRIVATE topcell::topcell m)
