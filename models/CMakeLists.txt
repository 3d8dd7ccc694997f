pkg_check_modules(MODELS_XXHASH REQUIRED IMPORTED_TARGET libxxhash)

# It calls the public API of graphs and trainers, which whoever links it brings.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(trainrt_models STATIC ${sources})
target_link_libraries(trainrt_models PUBLIC trainrt_base PRIVATE PkgConfig::MODELS_XXHASH)
