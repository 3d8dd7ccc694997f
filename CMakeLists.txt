cmake_minimum_required(VERSION 3.20)
project(trainrt VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "A training runtime that virtualises memory")

option(TRAINRT_CPU "Build the cpu device (needs oneDNN and OpenMP)" ON)
option(TRAINRT_JEMALLOC "Allocate host bookkeeping with jemalloc" ON)
option(TRAINRT_TESTS "Build the tests (needs CMocka)" ON)
option(TRAINRT_WERROR "Treat warnings as errors" OFF)
set(TRAINRT_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(cmake/compiler.cmake)
find_package(PkgConfig REQUIRED)

add_subdirectory(base)
add_subdirectory(planner)

if(TRAINRT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
