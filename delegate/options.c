#include "delegate/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "delegate/model_key.h"
#include "delegate/python.h"

// Of two for one key, the later counts.
static const char* value_of(const delegate_options* self, const char* key, const char* otherwise) {
  for (size_t i = self->count; i-- > 0;) {
    if (strcmp(self->keys[i], key) == 0) return self->values[i];
  }
  return otherwise;
}

static bool add_file(shim_digest* digest, const char* path) {
  struct stat status;
  if (stat(path, &status) != 0) return true;
  FILE* file = S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
  if (file == NULL) return false;
  char chunk[1024];
  for (size_t size; (size = fread(chunk, 1, sizeof chunk, file)) > 0;) {
    runtime->shim_digest_add(digest, chunk, size);
  }
  fclose(file);
  return true;
}

// The text is one path, or else several with colons between them.
static bool add_schedules(shim_digest* digest, const char* text) {
  char *paths = strdup(text), *rest = paths;
  bool is_read = paths != NULL && add_file(digest, text);
  for (char* path; is_read && (path = strsep(&rest, ":")) != NULL;)
    is_read = add_file(digest, path);
  free(paths);
  return is_read;
}

bool options_copy(delegate_options* self, const char* const* keys, const char* const* values,
                  size_t count) {
  if ((self->keys = calloc(2 * count + 1, sizeof(char*))) == NULL) return false;
  self->values = self->keys + count;
  self->count = count;
  for (size_t i = 0; i < count; i++) {
    self->keys[i] = strdup(keys[i]);
    self->values[i] = strdup(values[i]);
    if (self->keys[i] == NULL || self->values[i] == NULL) return false;
    if (strcmp(keys[i], "cache_dir") == 0 || strcmp(keys[i], "model_token") == 0) continue;
    digest_text(&self->digest, keys[i]);
    digest_text(&self->digest, values[i]);
  }
  runtime->shim_digest_settings(&self->digest);
  const char* schedule = value_of(self, "schedule", runtime->client.setting_schedule());
  self->has_digest = schedule == NULL || add_schedules(&self->digest, schedule);
  const char* folder = value_of(self, "cache_dir", runtime->client.setting_cache_dir());
  return folder == NULL || *folder == '\0' || (self->cache_folder = strdup(folder)) != NULL;
}

void options_free(delegate_options* self) {
  for (size_t i = 0; i < 2 * self->count; i++) free((char*)self->keys[i]);
  free(self->keys);
  free(self->cache_folder);
}

static shim_store* open_notes(const delegate_options* self) {
  if (self->cache_folder == NULL || !self->has_digest) return NULL;
  shim_digest key = {0};
  digest_text(&key, "options");
  return runtime->shim_store_open(self->cache_folder, key);
}

bool options_are_noted(const delegate_options* self) {
  shim_store* store = open_notes(self);
  const bool is_noted = store && runtime->shim_store_find(store, self->digest, NULL);
  runtime->shim_store_close(store);
  return is_noted;
}

void options_note(const delegate_options* self) {
  shim_store* store = open_notes(self);
  if (store != NULL) runtime->shim_store_put(store, self->digest, NULL, 0);
  runtime->shim_store_close(store);
}
