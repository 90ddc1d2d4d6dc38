# ../README.md shows how to build this.
cmake_minimum_required(VERSION 3.18)
project(run_model LANGUAGES CXX)

find_package(nnapi_shim 0.1 REQUIRED)
find_library(TFLITE_LIBRARY tensorflowlite_c REQUIRED DOC "A library with TFLite's C API")

add_executable(run_model run_model.cc)
target_compile_features(run_model PRIVATE cxx_std_17)
target_compile_definitions(run_model PRIVATE DELEGATE_PATH="$<TARGET_FILE:nnapi_shim::delegate>")
target_link_libraries(run_model PRIVATE "${TFLITE_LIBRARY}" ${CMAKE_DL_LIBS})
