# ../README.md shows how to build this.
cmake_minimum_required(VERSION 3.16)
project(dense LANGUAGES C)

find_package(nnapi_shim 0.1 REQUIRED)

add_executable(dense dense.c)
target_link_libraries(dense PRIVATE nnapi_shim::neuralnetworks)
