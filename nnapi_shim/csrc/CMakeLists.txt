file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)

# Links to no libpython: it uses the host's interpreter, or loads one at run time.
add_library(neuralnetworks SHARED ${sources})
target_include_directories(neuralnetworks SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
target_compile_definitions(neuralnetworks PRIVATE
  SHIM_VERSION="${SHIM_VERSION}" SHIM_RECORDED_PYTHON="${SHIM_RECORDED_PYTHON}")
target_link_libraries(neuralnetworks PRIVATE kernels m ${CMAKE_DL_LIBS})
# nodelete: the pool's threads and the interpreter outlive dlclose.
# Bsymbolic: a vendor's library in the same process exports the same names.
target_link_options(neuralnetworks PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map"
  LINKER:-z,nodelete LINKER:-Bsymbolic LINKER:--no-undefined)
set_target_properties(neuralnetworks PROPERTIES
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map")

pybind11_add_module(_native NO_EXTRAS bridge/native_module.cc)
target_compile_options(_native PRIVATE -O1)  # Glue only, and slow to compile.
target_link_libraries(_native PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${SHIM_PACKAGE_DIR}")
