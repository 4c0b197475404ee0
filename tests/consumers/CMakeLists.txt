# A user's project. It takes Topcell from the git repository at TOPCELL_URL, or else from an installation.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(TOPCELL_URL)
  include(FetchContent)
  FetchContent_Declare(topcell GIT_REPOSITORY ${TOPCELL_URL} GIT_TAG ${TOPCELL_COMMIT})
  FetchContent_MakeAvailable(topcell)
else()
  find_package(topcell 0.1 REQUIRED)
endif()

add_executable(consumer consumer.cc)
set_target_properties(consumer PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_link_libraries(consumer PRIVATE topcell::topcell)

# The script `run` copies this program from the README.
add_executable(fit fit.cc)
target_link_libraries(fit PRIVATE topcell::topcell)
