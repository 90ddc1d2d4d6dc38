file(GLOB sources CONFIGURE_DEPENDS *.c)

set(tflite "${PROJECT_SOURCE_DIR}/nnapi_shim/tflite")
set(generator "${PROJECT_SOURCE_DIR}/tools/generate_option_fields.py")
add_custom_command(
  OUTPUT option_fields.inc
  COMMAND Python::Interpreter "${generator}" option_fields.inc
  DEPENDS "${generator}" "${tflite}/plugin/layouts.py" "${tflite}/model/codes.py"
  VERBATIM
)
add_custom_target(option_fields DEPENDS option_fields.inc)

# Links to neither TFLite nor NNAPI: the host brings the one, and we open the other by its path.
function(add_plugin name path_to_runtime)
  add_library(${name} MODULE ${sources} ${ARGN})
  add_dependencies(${name} option_fields)
  target_include_directories(${name} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
  set_target_properties(${name} PROPERTIES C_VISIBILITY_PRESET hidden)
  target_compile_definitions(${name} PRIVATE
    RUNTIME_FILE_NAME="${path_to_runtime}$<TARGET_FILE_NAME:neuralnetworks>")
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
  # nodelete: Python keeps pointers into this library.
  target_link_options(${name} PRIVATE LINKER:-z,nodelete LINKER:--no-undefined)
endfunction()

add_plugin(nnapi_shim_delegate "")

# LiteRT looks for this name. The folder is its own, so that a program which has only our NNAPI
# library on its search path keeps its real GPU accelerator.
add_plugin(LiteRtGpuAccelerator "../" litert/accelerator.c)
set_target_properties(LiteRtGpuAccelerator PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/litert")
