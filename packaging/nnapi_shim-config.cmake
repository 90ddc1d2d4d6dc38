# find_package(nnapi_shim) defines:
#   nnapi_shim::neuralnetworks  libneuralnetworks.so and the NDK's headers, to link with
#   nnapi_shim::delegate        the TFLite delegate, to load from $<TARGET_FILE:nnapi_shim::delegate>
if(TARGET nnapi_shim::neuralnetworks)
  return()
endif()

get_filename_component(_nnapi_shim_root "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_nnapi_shim_root "${_nnapi_shim_root}/../../.." ABSOLUTE)

add_library(nnapi_shim::neuralnetworks SHARED IMPORTED)
set_target_properties(nnapi_shim::neuralnetworks PROPERTIES
  IMPORTED_LOCATION "${_nnapi_shim_root}/lib/libneuralnetworks.so"
  IMPORTED_SONAME libneuralnetworks.so
  INTERFACE_INCLUDE_DIRECTORIES "${_nnapi_shim_root}/include")

add_library(nnapi_shim::delegate MODULE IMPORTED)
set_target_properties(nnapi_shim::delegate PROPERTIES
  IMPORTED_LOCATION "${_nnapi_shim_root}/lib/libnnapi_shim_delegate.so")

unset(_nnapi_shim_root)
