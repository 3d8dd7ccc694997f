pkg_check_modules(CLI_JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(CLI_XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(CLI_UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
find_package(Threads REQUIRED)

# Apart from the program, so that tests can link it.
add_library(trainrt_cli_output STATIC event.c files.c output.c study/history.c study/meter.c study/table.c)
target_link_libraries(trainrt_cli_output PUBLIC trainrt_base PkgConfig::CLI_UTF8PROC m ${CMAKE_DL_LIBS})

# embed(NAME files...) makes NAME.c, with those files of page/ in one array.
function(embed name)
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/page/ OUTPUT_VARIABLE paths)
  list(JOIN paths "|" inputs)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  add_custom_command(OUTPUT ${name}.c DEPENDS ${paths} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DNAME=${name} -DOUTPUT=${name}.c -DINPUTS=${inputs} -P ${script})
endfunction()

embed(page_style style.css)
embed(page_script format.js elements.js axes.js chart.js plots.js table.js step.js memory.js arena.js queues.js
      figures.js report.js sweep.js main.js)

add_executable(trainrt_cli
  arguments.c commands.c flags.c help.c json_memory.c main.c process.c spinning.c suggest.c values.c
  metrics.c overview.c progress.c resume_hint.c summary.c
  batches.c defaults.c job.c labels.c open_model.c run.c sources.c traces.c
  disk_room.c export.c keeper.c record.c resume.c sampled_hash.c
  inputs.c out_folder.c out_guard.c out_name.c save.c
  study/analysis.c study/axes.c study/calibrate.c study/comparison.c study/exports.c study/largest.c
  study/machines.c study/page.c study/peak.c study/point.c study/report.c study/timeline.c
  page_script.c page_style.c
  check.c data.c eval.c models.c plan.c profile.c sweep.c train.c verify.c)
target_link_libraries(trainrt_cli PRIVATE trainrt_cli_output trainrt_models trainrt_data trainrt_library
                                          PkgConfig::CLI_JANSSON PkgConfig::CLI_XXHASH Threads::Threads)
set_target_properties(trainrt_cli PROPERTIES OUTPUT_NAME trainrt RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_subdirectory(manual)
