# Most of a file's compile time goes on headers, and files that are compiled together read them once. These variables
# last only for this project's folder, and a host that has made its own choice keeps it.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
if(NOT DEFINED CMAKE_UNITY_BUILD_BATCH_SIZE)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
endif()

# Flags go on our own targets, so that a host which adds this project keeps its own.
function(topcell_options target)
  target_compile_features(${target} PRIVATE cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF)
  # Without contraction, a * b + c has the same bits wherever the compiler inlines it.
  target_compile_options(${target} PRIVATE -Wall -Wextra -ffp-contract=off $<$<BOOL:${TOPCELL_WERROR}>:-Werror>)
  # Clang finds deprecated calls inside libstdc++ 12's stable sorts. GCC checks ours.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
  if(CMAKE_UNITY_BUILD)
    # GCC takes the sources that a unity build includes for headers, in which an anonymous namespace would be a fault.
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
  endif()
endfunction()

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release)
  endif()
  find_program(TOPCELL_CCACHE ccache)
  if(TOPCELL_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${TOPCELL_CCACHE})
  endif()
endif()
