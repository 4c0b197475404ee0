# Unoptimised, each operation on a packet is several calls, and a debug build would be too slow to train with.
set(topcell_kernel_optimisation $<$<CONFIG:Debug>:-O1>)

# An object library of `sources` for one instruction set; further arguments are its flags.
function(topcell_wide_objects name isa sources)
  add_library(${name} OBJECT ${sources})
  topcell_options(${name})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON INTERPROCEDURAL_OPTIMIZATION OFF)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_compile_definitions(${name} PRIVATE TOPCELL_WIDE_ISA=${isa})
  target_compile_options(${name} PRIVATE -fno-math-errno ${topcell_kernel_optimisation} ${ARGN})
  target_link_libraries(${name} PRIVATE Eigen3::Eigen)
endfunction()

# The linker keeps one copy of each inline function, whichever instructions it was compiled to. So each set's objects are
# joined, and every symbol but their tables is made local.
function(topcell_isolated_build target isa sources)
  set(objects ${target}_${isa})
  set(joined ${CMAKE_CURRENT_BINARY_DIR}/wide_${isa}.o)
  topcell_wide_objects(${objects} ${isa} "${sources}" -fno-lto ${ARGN}
                       $<IF:$<CXX_COMPILER_ID:GNU>,-fno-gnu-unique,-fno-addrsig>)
  set_target_properties(${objects} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  # Otherwise each object would register the whole program's globals, and count on its group to leave one that does.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_FLAGS MATCHES "-fsanitize=[a-z,-]*address")
    target_compile_options(${objects} PRIVATE -fno-sanitize-address-globals-dead-stripping)
  endif()
  add_custom_command(
    OUTPUT ${joined}
    COMMAND ${CMAKE_LINKER} -r -o ${joined} $<TARGET_OBJECTS:${objects}>
    COMMAND ${CMAKE_OBJCOPY} --remove-section=.group --wildcard --keep-global-symbol=topcell_*_${isa} ${joined}
    DEPENDS ${objects} $<TARGET_OBJECTS:${objects}>
    COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(${objects}_joined DEPENDS ${joined})
  set_source_files_properties(${joined} DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTIES GENERATED ON)
  topcell_add_to_core(${objects}_joined ${joined})
endfunction()

# Adds `sources` to the core, once for each instruction set of the platform. `target` chooses among them, and so
# may the targets that link it.
function(topcell_wide_sources target sources)
  target_compile_options(${target} PRIVATE ${topcell_kernel_optimisation})
  if(TOPCELL_THREE_ISAS AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|amd64" AND CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
    target_compile_definitions(${target} PUBLIC TOPCELL_THREE_ISAS)
    # Widest first: a symbol that leaked would then fail on an old processor, and not stay hidden.
    topcell_isolated_build(${target} avx512 "${sources}" -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma)
    # F16C is older than AVX2, and every processor that has the one has the other.
    topcell_isolated_build(${target} avx2 "${sources}" -mavx2 -mfma -mf16c)
    topcell_isolated_build(${target} baseline "${sources}")
    # Never built: it gives clang-tidy and editors one command a file, without the flags that only GCC knows.
    topcell_wide_objects(${target}_for_tools avx2 "${sources}" -mavx2 -mfma -mf16c)
    set_target_properties(${target}_for_tools PROPERTIES EXCLUDE_FROM_ALL ON)
  else()
    target_compile_definitions(${target} PUBLIC TOPCELL_ONE_ISA)
    topcell_wide_objects(${target}_baseline baseline "${sources}")
    set_target_properties(${target}_baseline PROPERTIES CXX_VISIBILITY_PRESET hidden)
    topcell_add_to_core(${target}_baseline $<TARGET_OBJECTS:${target}_baseline>)
  endif()
endfunction()
