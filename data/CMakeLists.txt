find_package(Threads REQUIRED)
pkg_check_modules(DATA_JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(DATA_CODECS REQUIRED IMPORTED_TARGET GLOBAL libjpeg libpng)
pkg_check_modules(DATA_TEXT REQUIRED IMPORTED_TARGET libpcre2-8 libutf8proc libxxhash)

add_library(trainrt_data STATIC
  array.c batches.c dataset.c folder.c json_stream.c loader.c npy.c origin.c report.c shuffle.c source.c
  synthetic.c unicode.c utf16.c
  text/chat.c text/encoder.c text/plain.c text/records.c text/rows.c text/stream.c text/token_file.c)
add_subdirectory(images)
add_subdirectory(tokenizer)
target_link_libraries(trainrt_data PUBLIC trainrt_base
  PRIVATE Threads::Threads PkgConfig::DATA_JANSSON PkgConfig::DATA_CODECS PkgConfig::DATA_TEXT)
