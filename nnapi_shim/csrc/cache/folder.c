#include "nnapi_shim/csrc/cache/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "nnapi_shim/csrc/python/locate.h"

#define SUFFIX ".nnapi-shim"
enum { KEY_DIGITS = 32 };

static bool ends_in(const char* name, const char* suffix) {
  const char* dot = strrchr(name, '.');
  return dot != NULL && strcmp(dot, suffix) == 0;
}

static bool is_code(const char* name) {
  return ends_in(name, ".py") || ends_in(name, ".so") || ends_in(name, ".cu") ||
         ends_in(name, ".cuh");
}

// A sum, as the order of a listing varies. Whole seconds, as a container's image keeps no more.
static bool sum_stamps(int parent, const char* name, uint64_t* sum) {
  const int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  DIR* listing = folder < 0 ? NULL : fdopendir(folder);
  if (listing == NULL) {
    if (folder >= 0) close(folder);
    return false;
  }
  bool is_whole = true;
  for (const struct dirent* entry; is_whole && (entry = readdir(listing)) != NULL;) {
    const char* found = entry->d_name;
    const bool may_be_folder = strchr(found, '.') == NULL && strcmp(found, "__pycache__") != 0;
    struct stat status;
    if (!(may_be_folder || is_code(found)) || fstatat(folder, found, &status, 0) != 0) continue;
    if (S_ISDIR(status.st_mode)) {
      is_whole = sum_stamps(folder, found, sum);
    } else {
      shim_digest stamp = {{status.st_size, status.st_mtime}};
      shim_digest_add(&stamp, found, strlen(found));
      *sum += stamp.words[0];
    }
  }
  closedir(listing);
  return is_whole;
}

// Changes whenever a file of the package's code does. 0 if they cannot be listed.
static uint64_t build_stamp(void) {
  static _Atomic uint64_t stamp;
  uint64_t sum = 0;
  if (stamp == 0 && sum_stamps(AT_FDCWD, shim_package_folder(), &sum)) stamp = sum;
  return stamp;
}

char* shim_folder_path(const char* folder, shim_digest* key) {
  const uint64_t build = build_stamp();
  shim_digest_add(key, &build, sizeof build);
  char *absolute = build ? realpath(folder, NULL) : NULL, *path;
  const bool is_named = absolute && asprintf(&path, "%s/%016" PRIx64 "%016" PRIx64 SUFFIX, absolute,
                                             key->words[0], key->words[1]) >= 0;
  free(absolute);
  return is_named ? path : NULL;
}

typedef struct {
  char name[KEY_DIGITS + sizeof SUFFIX];
  uint64_t bytes, used_ns;
} listed_file;

static int is_ours(const struct dirent* entry) {
  return strspn(entry->d_name, "0123456789abcdef") == KEY_DIGITS &&
         strcmp(entry->d_name + KEY_DIGITS, SUFFIX) == 0;
}

static int oldest_first(const void* a, const void* b) {
  const uint64_t left = ((const listed_file*)a)->used_ns, right = ((const listed_file*)b)->used_ns;
  return (left > right) - (left < right);
}

static void trim(int folder, const char* spared) {
  struct dirent** entries;
  const int count = scandirat(folder, ".", &entries, is_ours, NULL);
  if (count < 0) return;
  listed_file* files = calloc(count + 1, sizeof *files);
  uint64_t total = 0;
  for (int i = 0; i < count; free(entries[i++])) {
    struct stat status;
    if (!files || fstatat(folder, entries[i]->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) continue;
    memcpy(files[i].name, entries[i]->d_name, sizeof files[i].name);
    files[i].used_ns = status.st_atim.tv_sec * UINT64_C(1000000000) + status.st_atim.tv_nsec;
    total += files[i].bytes = status.st_size;
  }
  free(entries);
  if (total > SHIM_FOLDER_BYTES) qsort(files, count, sizeof *files, oldest_first);
  for (int i = 0; i < count && total > SHIM_FOLDER_BYTES; i++) {
    if (strcmp(files[i].name, spared) == 0) continue;
    unlinkat(folder, files[i].name, 0);
    total -= files[i].bytes;
  }
  free(files);
}

static int open_folder_of(const char* path) {
  char* name = strndup(path, strrchr(path, '/') + 1 - path);
  const int folder = name ? open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
  free(name);
  return folder;
}

bool shim_folder_is_writable(const char* path) {
  const int folder = open_folder_of(path);
  if (folder < 0) return false;
  const bool is_writable = faccessat(folder, ".", W_OK, AT_EACCESS) == 0;
  close(folder);
  return is_writable;
}

void shim_folder_trim(const char* path) {
  const int folder = open_folder_of(path);
  if (folder < 0) return;
  trim(folder, strrchr(path, '/') + 1);
  close(folder);
}
