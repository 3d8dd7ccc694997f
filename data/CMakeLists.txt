find_package(Threads REQUIRED)

add_library(trainrt_data STATIC dataset.c idx.c loader.c shuffle.c source.c synthetic.c text.c utf16.c)
target_link_libraries(trainrt_data PUBLIC trainrt_base PRIVATE Threads::Threads)
