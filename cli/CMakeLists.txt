pkg_check_modules(CLI_JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(CLI_XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(CLI_UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
find_package(Threads REQUIRED)

# Apart from the program, so that tests can link it.
add_library(trainrt_cli_output STATIC output/event.c ../job/files.c output/output.c ../study/history.c ../study/meter.c ../study/report/table.c)
target_link_libraries(trainrt_cli_output PUBLIC trainrt_base PkgConfig::CLI_UTF8PROC m ${CMAKE_DL_LIBS})

# embed(NAME files...) makes NAME.c, with those files of page/ in one array.
function(embed name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/study/report/page/ OUTPUT_VARIABLE paths)
  list(JOIN paths "|" inputs)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  add_custom_command(OUTPUT ${name}.c DEPENDS ${paths} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DNAME=${name} -DOUTPUT=${name}.c -DINPUTS=${inputs} -P ${script})
endfunction()

embed(page_style style.css)
embed(page_script format.js elements.js axes.js chart.js plots.js table.js step.js memory.js arena.js queues.js
      figures.js report.js sweep.js main.js)

add_executable(trainrt_cli
  flags/arguments.c commands/commands.c flags/flags.c flags/help.c json_memory.c main.c process.c spinning.c flags/suggest.c flags/values.c
  ../job/metrics.c output/overview.c output/progress.c output/resume_hint.c output/summary.c
  ../job/batches.c ../job/defaults.c ../job/job.c ../job/labels.c ../job/open_model.c ../job/run.c ../job/sources.c ../study/traces.c
  ../job/store/disk_room.c ../job/store/export.c ../job/store/checkpoint_manager.c ../job/store/record.c ../job/store/resume.c ../job/store/sampled_hash.c
  ../job/inputs.c ../job/store/out_folder.c ../job/store/out_guard.c ../job/store/out_name.c ../job/save.c
  ../study/analysis.c ../study/axes.c ../study/calibrate.c ../study/comparison.c ../study/report/exports.c ../study/largest.c
  ../study/machines.c ../study/report/page.c ../study/peak.c ../study/point.c ../study/report/report.c ../study/report/timeline.c
  page_script.c page_style.c
  commands/check.c commands/data.c commands/eval.c commands/models.c commands/plan.c commands/profile.c commands/sweep.c commands/train.c commands/verify.c)
target_link_libraries(trainrt_cli PRIVATE trainrt_cli_output trainrt_models trainrt_data trainrt_library
                                          PkgConfig::CLI_JANSSON PkgConfig::CLI_XXHASH Threads::Threads)
set_target_properties(trainrt_cli PROPERTIES OUTPUT_NAME trainrt RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_subdirectory(manual)
