# Writes a C file with one array: the given files, one after another, and a zero. NAME_bytes is their size.
# usage: cmake -DNAME=array -DOUTPUT=file.c -DINPUTS=a|b|c -P embed.cmake
string(REPLACE "|" ";" inputs "${INPUTS}")
set(bytes "")
foreach(input IN LISTS inputs)
  file(READ ${input} digits HEX)
  string(REGEX REPLACE "(..)" "0x\\1," digits "${digits}")
  string(REPLACE "0x0a," "0x0a,\n" digits "${digits}")
  string(APPEND bytes "${digits}")
endforeach()
file(WRITE ${OUTPUT} "const unsigned char ${NAME}[] = {\n${bytes}0};\n"
                     "const unsigned long ${NAME}_bytes = sizeof ${NAME} - 1;\n")
