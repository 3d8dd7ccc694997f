set(modules __main__.py arrow_service.py chat_delimiters.py chat_dialects.py chat_messages.py
    chat_records.py chat_service.py
    chat_template.py chat_turns.py refusal.py)
set(archive ${CMAKE_CURRENT_BINARY_DIR}/program.zip)
add_custom_command(OUTPUT ${archive} DEPENDS ${modules} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} VERBATIM
  COMMAND ${CMAKE_COMMAND} -E tar cf ${archive} --format=zip "--mtime=2020-01-01 UTC" ${modules})
set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
add_custom_command(OUTPUT python_archive.c DEPENDS ${archive} ${script} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DNAME=python_archive -DOUTPUT=python_archive.c -DINPUTS=${archive} -P ${script})

add_library(trainrt_python_program OBJECT program.c python_archive.c)
target_link_libraries(trainrt_python_program PRIVATE trainrt_base)
