// The compiled file: records, each a header and then its bytes, aligned to SHIM_ALIGNMENT.
//
// Other processes have it mapped, so what they can see never changes. A writer appends under a
// lock, and writes its first header last: its records appear together or not at all. A file with
// anything else at its end is removed, never repaired.
#ifndef SHIM_COMPILED_FILE_H
#define SHIM_COMPILED_FILE_H

#include <sys/types.h>

#include "nnapi_shim/csrc/cache/record.h"

typedef struct {
  char* path;
  shim_digest key;
  int descriptor;  // Between `open` and `close`.
  uint64_t end;    // Of the records that have been read.
  // Any thread may look at these.
  _Atomic ino_t inode;
  _Atomic uint64_t mapped_end;  // Of those records that are mapped, not copied.
  _Atomic uint64_t written_ns;
} shim_file;

// For writing it makes the file if need be, and takes the lock. If this is not the file that was
// read before, `end` becomes 0. On failure errno says why.
bool shim_file_open(shim_file* file, bool for_writing);
void shim_file_close(shim_file* file);

// Whether its mapped part has been cut, or written to so that `is_intact` fails. It need not be
// open. A file that has been removed or replaced is not spoilt: its mappings stay as they were.
bool shim_file_is_spoilt(shim_file* file, bool (*is_intact)(const void* taker), const void* taker);

// Gets the records from `end` on, and hands each to `take` with a reference to its bytes, which
// are yet to be checked. False if it has removed the file as damaged, or on failure.
bool shim_file_read(shim_file* file, bool (*take)(void* taker, shim_record record), void* taker);

// After a `read` under the same lock. On failure the file is as before, and errno says why.
bool shim_file_append(shim_file* file, const shim_record* records, size_t count);

#endif
