// A folder of compiled files.
#ifndef SHIM_FOLDER_H
#define SHIM_FOLDER_H

#include "nnapi_shim/csrc/base/digest.h"

#define SHIM_FOLDER_BYTES (UINT64_C(8) << 30)

// Adds to `key` what tells this build of the package from others, and returns the absolute path of
// its file, for the caller to free. NULL on failure.
char* shim_folder_path(const char* folder, shim_digest* key);

bool shim_folder_is_writable(const char* path);  // That of the file at `path`.

// Removes the files that were used longest ago until the folder is within its bound. It spares the
// file at `path`, and any that is not ours.
void shim_folder_trim(const char* path);

#endif
