# Builds the examples against an installed trainrt:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-examples
cmake_minimum_required(VERSION 3.20)
project(trainrt_examples LANGUAGES C)

find_package(trainrt 0.1 REQUIRED)

foreach(example finetune train custom_op planner)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE trainrt::trainrt m)
endforeach()
