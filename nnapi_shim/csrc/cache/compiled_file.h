// The compiled file: records, each a header and then its bytes, aligned to SHIM_ALIGNMENT.
//
// Other processes have it mapped, so what they can see never changes. A writer appends under a
// lock, and writes its first header last: its records appear together or not at all. A file with
// anything else at its end is removed, never repaired.
#ifndef SHIM_COMPILED_FILE_H
#define SHIM_COMPILED_FILE_H

#include <sys/types.h>
#include <time.h>

#include "nnapi_shim/csrc/base/blob.h"

typedef struct {
  shim_digest id;
  shim_digest checksum;  // What the digest of the bytes should be.
  shim_blob* bytes;
} shim_record;

typedef struct {
  char* path;
  shim_digest key;
  int descriptor;  // Between `open` and `close`.
  ino_t inode;
  uint64_t end;         // Of the records that have been read,
  uint64_t mapped_end;  // and of those among them that are mapped, not copied.
  struct timespec written;
} shim_file;

typedef enum { SHIM_FILE_SAME, SHIM_FILE_WRITTEN, SHIM_FILE_CUT } shim_file_change;

// For writing it makes the file if need be, and takes the lock. If this is not the file that was
// read before, `end` becomes 0. On failure errno says why.
bool shim_file_open(shim_file* file, bool for_writing);
void shim_file_close(shim_file* file);

// What has happened to its mapped part since the last look or `read`. It need not be open. A file
// that has been removed or replaced is the same: its mappings stay as they were.
shim_file_change shim_file_look(shim_file* file);

// Gets the records from `end` on, and hands each to `take` with a reference to its bytes, which
// are yet to be checked. False if it has removed the file as damaged, or on failure.
bool shim_file_read(shim_file* file, bool (*take)(void* taker, shim_record record), void* taker);

// After a `read` under the same lock. On failure the file is as before, and errno says why.
bool shim_file_append(shim_file* file, const shim_record* records, size_t count);

#endif
