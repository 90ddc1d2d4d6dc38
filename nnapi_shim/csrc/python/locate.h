// Finds the package and its interpreter from the library's own path, with no help from the
// environment. A path that is written here has room for PATH_MAX bytes.
#ifndef SHIM_PYTHON_LOCATE_H
#define SHIM_PYTHON_LOCATE_H

// The real path of the folder `nnapi_shim`, whose subfolder `lib` holds this library.
const char* shim_package_folder(void);

// Both return a ResultCode.
int shim_locate_interpreter(char* interpreter);
int shim_locate_libpython(const char* interpreter, char* libpython);

#endif
