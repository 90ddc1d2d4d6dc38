#include "nnapi_shim/csrc/cache/store.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nnapi_shim/csrc/base/log.h"
#include "nnapi_shim/csrc/base/thread.h"
#include "nnapi_shim/csrc/cache/compiled_file.h"
#include "nnapi_shim/csrc/cache/folder.h"

enum { BUCKETS = 1024 };

// A store grows by a copy or a mapping with each addition, and a process may have some 65,000 maps.
enum { MAX_ADDITIONS = 2048 };

typedef struct entry {
  const struct entry* next;
  shim_record record;
  uint32_t generation;  // Of the file that it lies in.
} entry;

// Entries are only ever added, so a search takes no lock.
struct shim_store {
  shim_file file;          // It has no path if the store is in memory.
  atomic_uint generation;  // Counts the files that have had this path.
  // Adding. No thread waits for another: after a fork that one might be gone.
  atomic_flag is_busy;
  atomic_bool is_spoilt;
  int additions_left;
  int64_t bytes_left;  // In memory.
  // The shared stores, under the lock.
  shim_store* next;
  size_t users;
  const entry* _Atomic buckets[BUCKETS];
};

static shim_store* shared;
static _Thread_local bool is_ignoring;

bool shim_ignore_stores(bool ignores) {
  const bool previous = is_ignoring;
  is_ignoring = ignores;
  return previous;
}

static const entry* _Atomic* bucket(shim_store* store, shim_digest id) {
  return &store->buckets[id.words[0] % BUCKETS];
}

// Takes over the reference to the record's bytes.
static bool enter(void* taker, shim_record record) {
  shim_store* store = taker;
  entry* added = malloc(sizeof *added);
  if (added == NULL) {
    shim_blob_release(record.bytes);
    return false;
  }
  *added = (entry){*bucket(store, record.id), record, store->generation};
  *bucket(store, record.id) = added;
  return true;
}

// From `candidate` on. This is what reads all the bytes of a record, once.
static const entry* find_intact(const entry* candidate, shim_digest id) {
  for (; candidate != NULL; candidate = candidate->next) {
    const shim_record* record = &candidate->record;
    if (shim_digest_equals(record->id, id) &&
        shim_digest_equals(shim_blob_digest(record->bytes), record->checksum)) {
      break;
    }
  }
  return candidate;
}

// Unlike a blob's own digest, these are taken anew.
static bool match_checksums(const void* taker) {
  const shim_store* store = taker;
  for (int i = 0; i < BUCKETS; i++) {
    for (const entry* each = store->buckets[i]; each != NULL; each = each->next) {
      if (each->generation != store->generation) continue;
      shim_digest digest = {0};
      shim_blob* bytes = each->record.bytes;
      shim_digest_add(&digest, shim_blob_data(bytes), shim_blob_size(bytes));
      if (!shim_digest_equals(digest, each->record.checksum)) return false;
    }
  }
  return true;
}

bool shim_store_is_spoilt(shim_store* store) {
  if (!store->is_spoilt && shim_file_is_spoilt(&store->file, match_checksums, store)) {
    store->is_spoilt = true;
  }
  return store->is_spoilt;
}

shim_blob* shim_store_find(shim_store* store, shim_digest id, const void** cursor) {
  if (shim_store_is_spoilt(store)) return NULL;
  const entry* last = cursor != NULL ? *cursor : NULL;
  const entry* found = find_intact(last != NULL ? last->next : *bucket(store, id), id);
  if (found == NULL) return NULL;
  if (cursor != NULL) *cursor = found;
  return found->record.bytes;
}

static shim_store* create(shim_digest key) {
  shim_store* store = calloc(1, sizeof *store);
  if (store == NULL) return NULL;
  store->file.key = key;
  store->additions_left = MAX_ADDITIONS;
  store->users = 1;
  return store;
}

shim_store* shim_store_open(const char* folder, shim_digest key) {
  char* path = shim_folder_path(folder, &key);
  shim_store* store = path ? create(key) : NULL;
  if (store == NULL) {
    free(path);
    return NULL;
  }
  store->file.path = path;
  if (shim_file_open(&store->file, false)) {
    shim_file_read(&store->file, enter, store);
    shim_file_close(&store->file);
  }
  return store;
}

shim_store* shim_store_open_in_memory(shim_digest key, uint64_t budget) {
  shim_store* made = create(key);
  if (made == NULL) return NULL;
  made->bytes_left = budget;
  shim_lock();
  shim_store* found = made->next = shared;
  while (found != NULL && !shim_digest_equals(found->file.key, key)) found = found->next;
  if (found != NULL) {
    found->users++;
  } else {
    shared = made;
  }
  shim_unlock();
  if (found == NULL) return made;
  free(made);
  return found;
}

void shim_store_retain(shim_store* store) {
  shim_lock();
  store->users++;
  shim_unlock();
}

void shim_store_close(shim_store* store) {
  if (store == NULL) return;
  shim_lock();
  const bool is_last = --store->users == 0;
  shim_store** link = &shared;
  while (is_last && *link != NULL && *link != store) link = &(*link)->next;
  if (is_last && *link != NULL) *link = store->next;
  shim_unlock();
  if (!is_last) return;
  for (int i = 0; i < BUCKETS; i++) {
    for (const entry *each = store->buckets[i], *next; each != NULL; each = next) {
      next = each->next;
      shim_blob_release(each->record.bytes);
      free((void*)each);
    }
  }
  free(store->file.path);
  free(store);
}

static bool holds(shim_store* store, const shim_record* record) {
  const entry* found = find_intact(*bucket(store, record->id), record->id);
  for (; found != NULL; found = find_intact(found->next, record->id)) {
    if (found->generation == store->generation &&
        shim_digest_equals(found->record.checksum, record->checksum)) {
      return true;
    }
  }
  return false;
}

static int by_contents(const void* a, const void* b) {
  return memcmp(a, b, offsetof(shim_record, bytes));
}

// Moves to the front one of each that the store lacks, and counts those.
static size_t keep_new(shim_store* store, shim_record* records, size_t count) {
  qsort(records, count, sizeof *records, by_contents);
  size_t kept = 0;
  for (size_t i = 0; i < count; i++) {
    if ((kept > 0 && by_contents(&records[kept - 1], &records[i]) == 0) ||
        holds(store, &records[i])) {
      continue;
    }
    const shim_record passed = records[kept];
    records[kept++] = records[i];
    records[i] = passed;
  }
  return kept;
}

static bool add_to_memory(shim_store* store, shim_record* records, size_t count) {
  if (store->bytes_left < 0) return false;
  count = keep_new(store, records, count);
  for (size_t i = 0; i < count; i++) {
    store->bytes_left -= shim_blob_size(records[i].bytes);
    shim_blob_retain(records[i].bytes);
    if (!enter(store, records[i])) return false;
  }
  return true;
}

// Another process may have added the same records, or replaced the file.
static bool append(shim_store* store, shim_record* records, size_t count) {
  shim_file* file = &store->file;
  if (!shim_file_open(file, true)) return false;
  if (file->end == 0) store->generation++;
  bool is_added = shim_file_read(file, enter, store);
  if (is_added && (count = keep_new(store, records, count)) > 0) {
    is_added = shim_file_append(file, records, count) && shim_file_read(file, enter, store);
  }
  shim_file_close(file);
  return is_added;
}

static bool add_to_file(shim_store* store, shim_record* records, size_t count) {
  if (append(store, records, count) || (errno == EBADMSG && append(store, records, count))) {
    return true;
  }
  char line[512];
  snprintf(line, sizeof line, "nothing more is cached in %s: %m", store->file.path);
  shim_log(SHIM_LOG_INFO, line);
  return false;
}

bool shim_store_add(shim_store* store, shim_record* records, size_t count) {
  for (size_t i = 0; i < count; i++) records[i].checksum = shim_blob_digest(records[i].bytes);
  if (shim_store_is_spoilt(store) || atomic_flag_test_and_set(&store->is_busy)) return false;
  const bool is_added = store->additions_left > 0 &&
                        (store->file.path ? add_to_file : add_to_memory)(store, records, count);
  store->additions_left = is_added ? store->additions_left - 1 : 0;
  atomic_flag_clear(&store->is_busy);
  return is_added;
}

void shim_store_put(shim_store* store, shim_digest id, const void* data, size_t size) {
  shim_record record = {.id = id, .bytes = shim_blob_copy(data, size)};
  if (record.bytes != NULL) shim_store_add(store, &record, 1);
  shim_blob_release(record.bytes);
}
