# Note [Readers that link apart]
# A static link takes only the object files that a program uses. The code that calls libcsv or TurboJPEG therefore shares
# an object file with nothing else, even in a unity build, and a program that does not call it needs neither library.
set(tables cell_numbers.cc csv_layout.cc csv_rows.cc read_csv.cc table.cc text_file.cc)
set(jpeg image_folder.cc read_image.cc)
set(pixels pixels.cc png.cc transforms.cc)

topcell_objects(topcell_data ${tables} ${jpeg} ${pixels})
set_target_properties(topcell_data PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(group tables jpeg pixels)
  set_source_files_properties(${${group}} PROPERTIES UNITY_GROUP ${group})
endforeach()
target_link_libraries(topcell_data PRIVATE fmt::fmt PNG::PNG PkgConfig::libturbojpeg)
topcell_add_to_core(topcell_data $<TARGET_OBJECTS:topcell_data>)
