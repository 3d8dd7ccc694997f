find_package(Threads REQUIRED)
pkg_check_modules(DATA_JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(DATA_CODECS REQUIRED IMPORTED_TARGET GLOBAL libjpeg libpng)
pkg_check_modules(DATA_TEXT REQUIRED IMPORTED_TARGET libpcre2-8 libutf8proc libxxhash)

find_library(LIBCSV csv REQUIRED)

add_library(trainrt_data STATIC
  files/array.c batches.c dataset.c files/file_kind.c files/folder.c images/origin.c files/json_files.c loader.c files/npy.c origin.c report.c
  sets.c shuffle.c files/source.c synthetic.c files/utf16.c
  records/arrow.c records/cells.c records/form.c records/json.c records/table.c
  text/chat.c text/corpus.c text/encoder.c text/ids.c text/plain.c text/records.c text/rows.c text/shards.c
  text/stream.c text/taught.c text/token_file.c)
add_subdirectory(python)
add_subdirectory(images)
add_subdirectory(tokenizer)
target_link_libraries(trainrt_data PUBLIC trainrt_base
  PRIVATE trainrt_python_program ${LIBCSV} Threads::Threads PkgConfig::DATA_JANSSON
          PkgConfig::DATA_CODECS PkgConfig::DATA_TEXT)
