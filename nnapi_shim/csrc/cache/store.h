// What has been compiled for one model: immutable records by id, in its compiled file or in memory.
// Nothing here fails the caller: what cannot be stored or is damaged is simply not found.
#ifndef SHIM_STORE_H
#define SHIM_STORE_H

#include "nnapi_shim/csrc/cache/record.h"

typedef struct shim_store shim_store;

// Both return NULL on failure. Those who open one key in memory at the same time share a store,
// which takes records until they pass `budget` bytes.
shim_store* shim_store_open(const char* folder, shim_digest key);
shim_store* shim_store_open_in_memory(shim_digest key, uint64_t budget);
void shim_store_retain(shim_store* store);  // For one more `close`.
void shim_store_close(shim_store* store);   // Accepts NULL.

// The bytes of the latest record with this id, or NULL. The store has the reference. To go through
// all such records, give a cursor that starts as NULL.
shim_blob* shim_store_find(shim_store* store, shim_digest id, const void** cursor);

// Whether something has cut or overwritten the mapped file. What was found in it must then not be
// read again, and nothing more is found or added. It costs a system call if the file is mapped.
bool shim_store_is_spoilt(shim_store* store);

// Adds those of the records that it lacks, and retains their bytes or copies them to the file. It
// sets their checksums, and leaves the array in any order.
bool shim_store_add(shim_store* store, shim_record* records, size_t count);

// Adds one record, with a copy of these bytes.
void shim_store_put(shim_store* store, shim_digest id, const void* data, size_t size);

// See client_calls.h.
bool shim_ignore_stores(bool ignores);

#endif
