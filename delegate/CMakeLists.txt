file(GLOB sources CONFIGURE_DEPENDS *.c)

# Links to neither TFLite nor NNAPI: the host brings the one, and we open the other by its path.
add_library(nnapi_shim_delegate MODULE ${sources})
set_target_properties(nnapi_shim_delegate PROPERTIES C_VISIBILITY_PRESET hidden)
target_compile_definitions(nnapi_shim_delegate PRIVATE
  RUNTIME_FILE_NAME="$<TARGET_FILE_NAME:neuralnetworks>")
target_link_libraries(nnapi_shim_delegate PRIVATE ${CMAKE_DL_LIBS})
# nodelete: Python keeps pointers into this library.
target_link_options(nnapi_shim_delegate PRIVATE LINKER:-z,nodelete LINKER:--no-undefined)
