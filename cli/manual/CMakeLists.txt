# A program for the build to run, where it can. It is the command with another `main`, so it has the same tables.
if(CMAKE_CROSSCOMPILING OR CMAKE_SKIP_RPATH)
  return()
endif()
get_target_property(command_libraries trainrt_cli LINK_LIBRARIES)
add_executable(trainrt_manual completion.c main.c man_page.c
  "$<FILTER:$<TARGET_OBJECTS:trainrt_cli>,EXCLUDE,/main[.]c[.]o$>")
target_link_libraries(trainrt_manual PRIVATE ${command_libraries})

set(pages)
foreach(form man bash zsh fish)
  add_custom_command(OUTPUT trainrt.${form}
    COMMAND trainrt_manual ${form} > trainrt.${form} DEPENDS trainrt_manual)
  list(APPEND pages trainrt.${form})
endforeach()
add_custom_target(trainrt_manual_pages ALL DEPENDS ${pages})
