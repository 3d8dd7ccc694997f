find_package(Threads REQUIRED)

add_library(test_jobs STATIC jobs.c)
target_link_libraries(test_jobs PUBLIC test_program trainrt_library)

trainrt_test(job_misuse SOURCES misuse.c LIBRARIES test_jobs)
trainrt_test(job_runs SOURCES runs.c LIBRARIES test_jobs Threads::Threads)

add_executable(example_finetune ${PROJECT_SOURCE_DIR}/examples/finetune.c)
target_link_libraries(example_finetune PRIVATE trainrt_library)
target_compile_definitions(test_job_runs PRIVATE FINETUNE_PATH="$<TARGET_FILE:example_finetune>")
add_dependencies(test_job_runs example_finetune)
