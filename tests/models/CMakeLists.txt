pkg_check_modules(MODELS_JANSSON REQUIRED IMPORTED_TARGET jansson)

add_library(test_model_support STATIC support.c nf4_folders.c)
target_link_libraries(test_model_support PUBLIC test_support trainrt_models trainrt_library PkgConfig::MODELS_JANSSON)
target_compile_definitions(test_model_support PUBLIC HAS_CPU_DEVICE=$<BOOL:${TRAINRT_CPU}>)

trainrt_test(models SOURCES models.c LIBRARIES test_model_support)
foreach(name training configs weights exports adapters tokens heads sources frozen quantized shortage)
  trainrt_test(models_${name} SOURCES ${name}.c LIBRARIES test_model_support)
endforeach()
target_link_libraries(test_models_shortage PRIVATE test_allocations test_jansson_faults)
