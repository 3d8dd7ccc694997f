# embed(NAME files...) makes NAME.c, with those files of report/page/ in one array.
function(embed name)
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/report/page/ OUTPUT_VARIABLE paths)
  list(JOIN paths "|" inputs)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  add_custom_command(OUTPUT ${name}.c DEPENDS ${paths} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DNAME=${name} -DOUTPUT=${name}.c -DINPUTS=${inputs} -P ${script})
endfunction()

embed(page_style style.css)
embed(page_script format.js elements.js axes.js chart.js plots.js table.js step.js memory.js arena.js queues.js
      figures.js report.js sweep.js main.js)

# Objects, so that the shared library gets every public function.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(trainrt_study OBJECT ${sources} page_script.c page_style.c)
target_link_libraries(trainrt_study PUBLIC trainrt_job)
target_link_libraries(trainrt_library PRIVATE trainrt_study)
