#include "delegate/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "delegate/model_key.h"
#include "delegate/python.h"

enum { MAX_SCHEDULE_BYTES = 64 << 20 };

// Of two for one key, the later counts.
static const char* value_of(const delegate_request* self, const char* key, const char* otherwise) {
  for (size_t i = self->count; i-- > 0;) {
    if (strcmp(self->keys[i], key) == 0) return self->values[i];
  }
  return otherwise;
}

// False if something lies there that Python must read for itself, or refuse.
static bool add_file(delegate_options* self, const char* path) {
  struct stat status;
  if (stat(path, &status) != 0) return true;
  if (!S_ISREG(status.st_mode) || status.st_size > MAX_SCHEDULE_BYTES) return false;
  FILE* stream = fopen(path, "re");
  if (stream == NULL) return false;
  delegate_file* file = malloc(sizeof *file + strlen(path) + 1 + status.st_size);
  if (file != NULL) {
    file->path = (char*)(file + 1);
    file->contents = stpcpy(file->path, path) + 1;
    file->size = fread(file->contents, 1, status.st_size, stream);
    file->next = self->request.schedules;
    self->request.schedules = file;
    runtime->shim_digest_add(&self->digest, file->contents, file->size);
  }
  fclose(stream);
  return file != NULL;
}

// The text is one path, or else several with colons between them.
static bool add_schedules(delegate_options* self, const char* text) {
  char *paths = strdup(text), *rest = paths;
  bool is_read = paths != NULL && add_file(self, text);
  const bool is_one_path = self->request.schedules != NULL;
  for (char* path; is_read && !is_one_path && (path = strsep(&rest, ":")) != NULL;) {
    is_read = add_file(self, path);
  }
  free(paths);
  return is_read;
}

// NULL if the working directory is gone, and with it anything that a relative path could name.
static char* absolute(const char* path) {
  if (*path == '/') return strdup(path);
  char *directory = getcwd(NULL, 0), *joined;
  if (directory == NULL || asprintf(&joined, "%s/%s", directory, path) < 0) joined = NULL;
  free(directory);
  return joined;
}

static bool copy_setting(char** copy, const char* setting) {
  return setting == NULL || (*copy = strdup(setting)) != NULL;
}

bool options_copy(delegate_options* self, const char* const* keys, const char* const* values,
                  size_t count) {
  delegate_request* request = &self->request;
  if ((request->keys = calloc(2 * count + 1, sizeof(char*))) == NULL) return false;
  request->values = request->keys + count;
  request->count = count;
  for (size_t i = 0; i < count; i++) {
    request->keys[i] = strdup(keys[i]);
    request->values[i] = strdup(values[i]);
    if (request->keys[i] == NULL || request->values[i] == NULL) return false;
    if (strcmp(keys[i], "cache_dir") == 0 || strcmp(keys[i], "model_token") == 0) continue;
    digest_text(&self->digest, keys[i]);
    digest_text(&self->digest, values[i]);
  }
  runtime->shim_digest_settings(&self->digest);
  const char* schedule = value_of(request, "schedule", runtime->client.setting_schedule());
  self->has_digest = schedule == NULL || add_schedules(self, schedule);
  const char* folder = value_of(request, "cache_dir", runtime->client.setting_cache_dir());
  if (folder != NULL && *folder != '\0') request->cache_folder = absolute(folder);
  return copy_setting(&request->device, runtime->client.setting_device()) &&
         copy_setting(&request->schedule, runtime->client.setting_schedule());
}

void options_free(delegate_options* self) {
  delegate_request* request = &self->request;
  for (size_t i = 0; i < 2 * request->count; i++) free((char*)request->keys[i]);
  for (delegate_file *file = request->schedules, *next; file != NULL; file = next) {
    next = file->next;
    free(file);
  }
  free(request->keys);
  free(request->cache_folder);
  free(request->device);
  free(request->schedule);
}

static shim_store* open_notes(const delegate_options* self) {
  if (self->request.cache_folder == NULL || !self->has_digest) return NULL;
  shim_digest key = {0};
  digest_text(&key, "options");
  return runtime->shim_store_open(self->request.cache_folder, key);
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
