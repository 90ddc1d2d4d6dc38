# What pkg-config and CMake read in a user's build. pip may put the package anywhere, so each file
# finds the rest from its own place.
include(CMakePackageConfigHelpers)

set(cmake_folder "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/cmake/nnapi_shim")
configure_file(nnapi_shim-config.cmake "${cmake_folder}/nnapi_shim-config.cmake" COPYONLY)
write_basic_package_version_file("${cmake_folder}/nnapi_shim-config-version.cmake"
  VERSION "${SHIM_VERSION}" COMPATIBILITY SameMajorVersion)

configure_file(nnapi-shim.pc.in "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/pkgconfig/nnapi-shim.pc" @ONLY)
