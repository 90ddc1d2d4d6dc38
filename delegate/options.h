// The delegate's options as the host gave them. Only Python knows what they mean.
#ifndef DELEGATE_OPTIONS_H
#define DELEGATE_OPTIONS_H

#include "delegate/bridge.h"
#include "nnapi_shim/csrc/base/digest.h"

typedef struct {
  delegate_request request;
  shim_digest digest;  // Of all but the cache's folder, with the environment's other settings.
  bool has_digest;     // False if a schedule is a stream, which can be read only once.
} delegate_options;

// `self` starts zeroed. Call options_free whether or not this succeeds.
bool options_copy(delegate_options* self, const char* const* keys, const char* const* values,
                  size_t count);
void options_free(delegate_options* self);

// The cache notes the options that Python has accepted, so that the next process need not ask.
bool options_are_noted(const delegate_options* self);
void options_note(const delegate_options* self);

#endif
