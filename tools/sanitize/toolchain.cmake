# CMake finds this file through the environment, so the normal build needs to know nothing of it.
set(CMAKE_PROJECT_nnapi_shim_INCLUDE "${CMAKE_CURRENT_LIST_DIR}/project.cmake")
