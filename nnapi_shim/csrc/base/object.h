// Reference counts. Clients free objects in any order, so each keeps alive those that it uses.
#ifndef SHIM_OBJECT_H
#define SHIM_OBJECT_H

#include <stddef.h>

// The first member of every counted struct.
typedef struct {
  _Atomic size_t references;
  void (*clean_up)(void* object);
} shim_object;

// Zero-filled, with one reference. `clean_up` runs before the object is freed.
// When memory runs out it refuses and returns NULL.
void* shim_object_create(size_t size, void (*clean_up)(void* object));

// Both accept NULL. The count is not part of an object's value, so they take const objects.
void* shim_retain(const void* object);
void shim_release(const void* object);

// calloc that refuses when it returns NULL.
void* shim_allocate(size_t size);

#endif
