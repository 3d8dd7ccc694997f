pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

# It runs before a sanitizer has started, and inside the shell, which has none.
add_library(test_injector OBJECT injector.c stand_ins.c)
target_include_directories(test_injector PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(test_injector PRIVATE $<TARGET_PROPERTY:trainrt_base,COMPILE_DEFINITIONS>)
target_compile_options(test_injector PRIVATE -fno-sanitize=all -ftls-model=initial-exec)
target_link_libraries(test_injector PUBLIC ${CMAKE_DL_LIBS})
add_library(test_preloaded_injector MODULE)
target_link_libraries(test_preloaded_injector PRIVATE test_injector)
target_link_options(test_preloaded_injector PRIVATE -fno-sanitize=all)

add_library(test_sweep STATIC sweep.c)
target_link_libraries(test_sweep PUBLIC test_support)

# For a test that has the injector in its own program. That then has all of jemalloc's names which the test uses, so
# the linker would drop the library.
add_library(test_linked_injector STATIC turns.c)
target_sources(test_linked_injector INTERFACE $<TARGET_OBJECTS:test_injector>)
target_link_libraries(test_linked_injector PUBLIC test_sweep ${CMAKE_DL_LIBS})
target_link_options(test_linked_injector INTERFACE LINKER:--no-as-needed)

add_library(test_faulty_program STATIC faulty_program.c ${PROJECT_SOURCE_DIR}/job/files/files.c)
target_link_libraries(test_faulty_program PUBLIC test_sweep test_program PRIVATE PkgConfig::XXHASH)
target_compile_definitions(test_faulty_program PRIVATE INJECTOR_PATH="$<TARGET_FILE:test_preloaded_injector>")
add_dependencies(test_faulty_program test_preloaded_injector)

add_library(test_life STATIC life.c)
target_link_libraries(test_life PUBLIC runtime_test_support)

trainrt_test(faults_trainer SOURCES trainer.c LIBRARIES test_linked_injector test_life trainrt_runtime)

trainrt_test(faults_commands SOURCES commands.c LIBRARIES test_faulty_program)
if(TRAINRT_CPU)
  trainrt_test(faults_long_run SOURCES long_run.c LIBRARIES test_faulty_program)
endif()
