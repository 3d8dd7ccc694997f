trainrt_test(models SOURCES models.c LIBRARIES trainrt_models)
