pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(MODELS_XXHASH REQUIRED IMPORTED_TARGET libxxhash)

add_library(trainrt_models STATIC
  build.c builder.c extras.c fit.c layers.c models.c open.c settings.c token_rows.c
  families/alexnet.c families/bert.c families/densenet.c families/gpt2.c families/inception.c families/llama.c
  families/mlp.c families/recurrent.c families/resnet.c families/transformer.c families/unet.c
  families/vgg.c families/vit.c
  hub/adapter.c hub/adapter_export.c hub/architecture.c hub/cache.c hub/companions.c hub/config.c hub/document.c
  hub/export.c hub/export_config.c hub/fields.c hub/folder.c hub/generation.c hub/import.c hub/import_check.c
  hub/llama_fields.c hub/location.c hub/merge.c hub/names.c hub/numbers.c hub/other_formats.c hub/pieces.c
  hub/reader.c hub/safetensors.c hub/shard.c hub/tying.c hub/untrained.c hub/weight_files.c)
target_link_libraries(trainrt_models PUBLIC trainrt_base
  PRIVATE PkgConfig::JANSSON PkgConfig::MODELS_XXHASH)
