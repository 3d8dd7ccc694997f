# The language, warnings and sanitizers that every target shares.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Assertions guard against our own bugs and cost little, so release builds keep them.
set(CMAKE_C_FLAGS_RELEASE "-O2")

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
add_compile_options(
  "$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Wpedantic;-Wconversion;-Wshadow;-Wformat=2;-Wvla>"
  "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
if(TRAINRT_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:C>:-Werror>)
endif()

if(TRAINRT_SANITIZE)
  add_compile_options(-fsanitize=${TRAINRT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=${TRAINRT_SANITIZE})
endif()

option(TRAINRT_FUZZ "Build the program that scripts/fuzz runs (needs clang, and TRAINRT_SANITIZE to find much)" OFF)
if(TRAINRT_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
  set(CMAKE_C_FLAGS_RELEASE "-O1")
endif()
