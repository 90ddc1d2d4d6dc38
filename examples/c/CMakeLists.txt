# ../README.md shows how to build this.
cmake_minimum_required(VERSION 3.16)
project(dense LANGUAGES C)

find_package(nnapi_shim 0.1 REQUIRED)

foreach(example dense frames)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE nnapi_shim::neuralnetworks)
endforeach()
