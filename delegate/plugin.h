// The delegate: making and freeing it, for each way in which a host asks for one, and its claims.
#ifndef DELEGATE_PLUGIN_H
#define DELEGATE_PLUGIN_H

#include "delegate/stored_model.h"

#define EXPORT __attribute__((visibility("default")))

typedef struct delegate_plugin delegate_plugin;  // The `data` of the delegate.

// NULL, with the cause in `failure`, if an option is bad or Python cannot start.
TfLiteDelegate* delegate_create(const char* const* keys, const char* const* values, size_t count,
                                delegate_failure* failure);
void delegate_destroy(TfLiteDelegate* delegate);

delegate_plugin* plugin_retain(delegate_plugin* self);
void plugin_release(delegate_plugin* self);

// Its Python half, which is made when it is first needed, or NULL. Call within a visit.
void* plugin_python(delegate_plugin* self, const delegate_callbacks* python,
                    delegate_failure* failure);

// The model whose subgraph this thread is claiming, if that claim is stored. Else NULL.
stored_model* plugin_claiming(void);

// The host may skip its last subgraphs, so a kernel tells when it is done with offering them: when
// it `runs` the model, or frees it.
void plugin_end_claims(delegate_plugin* self, stored_model* model, bool runs);

#endif
