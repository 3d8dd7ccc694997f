# The script behind trainrt_list_definitions. It finds lines that begin `TYPE symbol =` or `TYPE symbol[] =`, and
# writes pointers to those symbols in alphabetical order, up to a NULL.
set(definition "^(extern \"C\" )?${TYPE} ([A-Za-z0-9_()]+(\\[\\])?) =")
set(symbols "")
foreach(source IN LISTS SOURCES)
  file(STRINGS ${source} lines REGEX "${definition}")
  foreach(line IN LISTS lines)
    if(line MATCHES "${definition}")
      list(APPEND symbols "${CMAKE_MATCH_2}")
    endif()
  endforeach()
endforeach()
list(SORT symbols CASE INSENSITIVE)

set(declarations "")
set(pointers "")
foreach(symbol IN LISTS symbols)
  string(APPEND declarations "extern ${TYPE} ${symbol};\n")
  string(REPLACE "[]" "[0]" first "${symbol}")
  string(APPEND pointers "    &${first},\n")
endforeach()
file(WRITE ${OUTPUT} "/* Written by ops/list_definitions.cmake. */\n#include \"${HEADER}\"\n\n${declarations}\n"
  "${TYPE} *const ${NAME}[] = {\n${pointers}    NULL,\n};\n")
