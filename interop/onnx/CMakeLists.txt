file(GLOB sources CONFIGURE_DEPENDS *.cc)
topcell_library(topcell_onnx ${sources})
# A recent ONNX gives its targets a namespace, and finds Protobuf by the file that comes with it. The tests follow suit.
find_package(ONNX REQUIRED)
if(TARGET ONNX::onnx_proto)
  set(namespace ONNX::)
endif()
if(Protobuf_CONFIG)
  set(protobuf_mode CONFIG)
endif()
set(topcell_onnx_library ${namespace}onnx PARENT_SCOPE)
set(topcell_protobuf_mode ${protobuf_mode} PARENT_SCOPE)
topcell_depends(topcell_onnx protobuf::libprotobuf PACKAGE Protobuf ${protobuf_mode} MODULE protobuf
                DEBIAN libprotobuf-dev)
topcell_depends(topcell_onnx ${namespace}onnx_proto PACKAGE ONNX DEBIAN libonnx-dev)
# ONNX has no module for pkg-config.
set_property(TARGET topcell_onnx_static PROPERTY topcell_link_flags -lonnx_proto)

target_link_libraries(topcell_onnx_objects PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(topcell_onnx_objects PRIVATE $<$<BOOL:${TOPCELL_SCIENCE}>:TOPCELL_SCIENCE>)

# The core does the work, and this takes a third of the time to compile.
set_target_properties(topcell_onnx_objects PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# One source stands alone, so that compile_commands.json tells linters and editors the flags of the folder.
set_source_files_properties(file.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_options(topcell_onnx_objects PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
