#include "nnapi_shim/csrc/cache/compiled_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "nnapi_shim/csrc/base/ref.h"
#include "nnapi_shim/csrc/cache/folder.h"

typedef struct {
  shim_digest id, checksum;
  uint64_t offset, size;  // Of this header, and of the bytes after it.
  shim_digest seal;       // Of the file's key and the fields above.
} record_header;

_Static_assert(sizeof(record_header) % SHIM_ALIGNMENT == 0, "it keeps the bytes aligned");

enum { LOCK_PATIENCE_MS = 250, MAX_OPENINGS = 16 };
enum { OPEN_FLAGS = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, WRITABLE = S_IWUSR | S_IWGRP };

// So few bytes are not worth sharing, and a copy is safe from whoever overwrites the file.
enum { MAX_COPIED_BYTES = 2 << 20 };

static uint64_t aligned(uint64_t offset) { return offset + -offset % SHIM_ALIGNMENT; }

static uint64_t end_of(const record_header* header) {
  return header->offset + sizeof *header + header->size;
}

static shim_digest seal(const shim_file* file, const record_header* header) {
  shim_digest digest = file->key;
  shim_digest_add(&digest, header, offsetof(record_header, seal));
  return digest;
}

// Its holder may have been stopped, so it is not waited for for long.
static bool lock(int descriptor) {
  for (int waited = 0; flock(descriptor, LOCK_EX | LOCK_NB) != 0; waited++) {
    if (errno != EWOULDBLOCK || waited == LOCK_PATIENCE_MS) return false;
    usleep(1000);
  }
  return true;
}

// A plan is as good as code, so a file that another user could have written is not read.
static bool is_trusted(const struct stat* status) {
  const bool is_own = status->st_uid == geteuid() || status->st_uid == 0;
  errno = EPERM;
  return S_ISREG(status->st_mode) && is_own && !(status->st_mode & S_IWOTH);
}

// The file is kept read-only, so a writer lifts that for the moment in which it opens it. Another
// process may restore it meanwhile.
static int open_for_writing(const char* path) {
  for (int attempts = MAX_OPENINGS;; attempts--) {
    const int descriptor = open(path, O_RDWR | O_CREAT | OPEN_FLAGS, S_IRUSR);
    struct stat status;
    if (descriptor >= 0 || errno != EACCES || attempts == 0 || !shim_folder_is_writable(path) ||
        lstat(path, &status) != 0 || !is_trusted(&status) ||
        chmod(path, status.st_mode | S_IWUSR) != 0) {
      return descriptor;
    }
  }
}

bool shim_file_open(shim_file* file, bool for_writing) {
  file->descriptor =
      for_writing ? open_for_writing(file->path) : open(file->path, O_RDONLY | OPEN_FLAGS);
  if (file->descriptor < 0) return false;
  struct stat status;
  const bool is_usable = fstat(file->descriptor, &status) == 0 && is_trusted(&status);
  // So that `cp` and its like do not write under those who have it mapped.
  if (is_usable && status.st_mode & WRITABLE) fchmod(file->descriptor, status.st_mode & ~WRITABLE);
  if (!is_usable ||
      (for_writing && (!lock(file->descriptor) || fstat(file->descriptor, &status) != 0))) {
    shim_file_close(file);
    return false;
  }
  if (status.st_ino != file->inode || (uint64_t)status.st_size < file->end) {
    file->end = file->mapped_end = 0;
  }
  file->inode = status.st_ino;
  // The folder loses the files that were used longest ago.
  futimens(file->descriptor, (struct timespec[]){{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}});
  return true;
}

void shim_file_close(shim_file* file) {
  const int error = errno;
  flock(file->descriptor, LOCK_UN);  // A child that was forked meanwhile has the descriptor too.
  close(file->descriptor);
  errno = error;
}

static uint64_t written_ns(const struct stat* status) {
  return status->st_mtim.tv_sec * UINT64_C(1000000000) + status->st_mtim.tv_nsec;
}

bool shim_file_is_spoilt(shim_file* file, bool (*is_intact)(const void* taker), const void* taker) {
  // In this order, since another thread may be appending, or opening a new file.
  const ino_t inode = file->inode;
  const uint64_t mapped_end = file->mapped_end;
  struct stat status;
  if (mapped_end == 0 || lstat(file->path, &status) != 0 || status.st_ino != inode) return false;
  if ((uint64_t)status.st_size < mapped_end) return true;
  if (written_ns(&status) == file->written_ns) return false;
  if (!is_intact(taker)) return true;
  file->written_ns = written_ns(&status);
  return false;
}

// Also notes when it was last written.
static uint64_t size_of(shim_file* file) {
  struct stat status;
  if (fstat(file->descriptor, &status) != 0) return 0;
  file->written_ns = written_ns(&status);
  return status.st_size;
}

static shim_blob* fetch(shim_file* file, uint64_t start, uint64_t end) {
  if (end - start > MAX_COPIED_BYTES) {
    file->mapped_end = end;
    return shim_blob_map(file->descriptor, start, end - start);
  }
  shim_blob* copy = shim_blob_create(end - start);
  if (copy == NULL ||
      pread(file->descriptor, shim_blob_data(copy), end - start, start) == (ssize_t)(end - start)) {
    return copy;
  }
  shim_blob_release(copy);
  return NULL;
}

// Not through a mapping, since a writer that fails cuts off what it has begun.
static uint64_t find_end(const shim_file* file, uint64_t end, uint64_t size) {
  record_header header;
  while (pread(file->descriptor, &header, sizeof header, aligned(end)) == sizeof header &&
         shim_digest_equals(header.seal, seal(file, &header)) && header.offset == aligned(end) &&
         end_of(&header) <= size) {
    end = end_of(&header);
  }
  return end;
}

static void remove_file(const shim_file* file) {
  struct stat status;
  if (lstat(file->path, &status) == 0 && status.st_ino == file->inode) unlink(file->path);
}

bool shim_file_read(shim_file* file, bool (*take)(void* taker, shim_record record), void* taker) {
  uint64_t size = size_of(file), end = find_end(file, file->end, size);
  // The rest is a writer's, or else damage.
  if (end < size && flock(file->descriptor, LOCK_EX | LOCK_NB) == 0) {
    size = size_of(file);
    if ((end = find_end(file, end, size)) < size) {
      remove_file(file);
      errno = EBADMSG;
      return false;
    }
  }
  if (end == file->end) return true;
  const uint64_t start = file->end - file->end % sysconf(_SC_PAGESIZE);
  shim_blob* mapping = fetch(file, start, end);
  while (mapping != NULL && file->end < end) {
    const uint64_t offset = aligned(file->end) - start;
    const record_header* header = (const void*)((const char*)shim_blob_data(mapping) + offset);
    shim_blob* bytes = shim_blob_slice(mapping, offset + sizeof *header, header->size);
    if (bytes == NULL || !take(taker, (shim_record){header->id, header->checksum, bytes})) break;
    file->end = end_of(header);
  }
  shim_blob_release(mapping);
  return file->end == end;
}

static bool write_at(const shim_file* file, uint64_t offset, const void* data, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t count =
        pwrite(file->descriptor, (const char*)data + done, size - done, offset + done);
    if (count < 0 && errno != EINTR) return false;
    done += count > 0 ? count : 0;
  }
  return true;
}

static bool write_records(const shim_file* file, const shim_record* records, size_t count) {
  record_header first = {0};
  uint64_t end = file->end;
  for (size_t i = 0; i < count; i++) {
    shim_blob* bytes = records[i].bytes;
    record_header header = {records[i].id, records[i].checksum, aligned(end), shim_blob_size(bytes),
                            .seal = {{0}}};
    header.seal = seal(file, &header);
    if (i == 0) first = header;
    if (!write_at(file, header.offset + sizeof header, shim_blob_data(bytes), header.size) ||
        (i > 0 && !write_at(file, header.offset, &header, sizeof header))) {
      return false;
    }
    end = end_of(&header);
  }
  return write_at(file, first.offset, &first, sizeof first);
}

// A write past the process's limit would raise SIGXFSZ, which kills a C host.
static bool has_room(const shim_file* file, const shim_record* records, size_t count) {
  uint64_t end = file->end;
  for (size_t i = 0; i < count; i++) {
    end = aligned(end) + sizeof(record_header) + shim_blob_size(records[i].bytes);
  }
  struct rlimit limit;
  const bool is_allowed = getrlimit(RLIMIT_FSIZE, &limit) == 0 && end <= limit.rlim_cur;
  errno = EFBIG;
  return is_allowed && end <= SHIM_FOLDER_BYTES;
}

bool shim_file_append(shim_file* file, const shim_record* records, size_t count) {
  if (has_room(file, records, count) && write_records(file, records, count)) {
    shim_folder_trim(file->path);
    return true;
  }
  const int error = errno;
  if (file->end == 0 || ftruncate(file->descriptor, file->end) != 0) remove_file(file);
  errno = error;
  return false;
}
