add_library(trainrt_models STATIC gpt2.c layers.c mlp.c models.c resnet.c settings.c vgg.c)
target_link_libraries(trainrt_models PUBLIC trainrt_library trainrt_base)
