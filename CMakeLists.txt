# Run by setup.py, which sets the SHIM_* variables.
cmake_minimum_required(VERSION 3.22)
project(nnapi_shim LANGUAGES C CXX)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${SHIM_PACKAGE_DIR}/lib")

# Kernels fuse a multiply and an add only where they say so: results must not vary by compiler.
add_compile_options(-Wall -Wextra -ffp-contract=off -fno-math-errno)
add_compile_definitions(_GNU_SOURCE=1)
if(DEFINED ENV{CI})
  add_compile_options(-Werror)
endif()
include_directories("${PROJECT_SOURCE_DIR}" nnapi_shim/include)

add_subdirectory(kernels_c)
add_subdirectory(nnapi_shim/csrc)
add_subdirectory(delegate)
add_subdirectory(packaging)

# The C declarations that Python shares, each after those it uses.
file(GLOB kernel_params CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" kernels_c/*/params.h)
set(shared_headers
  nnapi_shim/include/android/hardware_buffer.h
  nnapi_shim/include/android/NeuralNetworksTypes.h
  nnapi_shim/include/android/NeuralNetworks.h
  nnapi_shim/include/android/NeuralNetworksExtensions.h
  nnapi_shim/csrc/api/extension.h
  kernels_c/types.h
  ${kernel_params}
  nnapi_shim/csrc/base/model_limits.h
  nnapi_shim/csrc/base/ref.h
  nnapi_shim/csrc/base/profile.h
  nnapi_shim/csrc/runtime/plan_format.h
  nnapi_shim/csrc/cuda/program_format.h
  nnapi_shim/csrc/base/log_level.h
  nnapi_shim/csrc/bridge/client_calls.h
  nnapi_shim/csrc/bridge/backend_table.h
  nnapi_shim/csrc/api/support_library.h
  delegate/host.h
  delegate/bridge.h
)
add_custom_command(
  OUTPUT "${SHIM_PACKAGE_DIR}/_ffi.py" "${SHIM_PACKAGE_DIR}/_enums.py"
  COMMAND Python::Interpreter tools/generate_bindings.py "${SHIM_PACKAGE_DIR}" ${shared_headers}
  DEPENDS tools/generate_bindings.py ${shared_headers}
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  VERBATIM
)
add_custom_target(bindings ALL DEPENDS "${SHIM_PACKAGE_DIR}/_ffi.py")
