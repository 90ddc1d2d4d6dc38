// Making and freeing the delegate, for each way in which a host asks for one.
#ifndef DELEGATE_PLUGIN_H
#define DELEGATE_PLUGIN_H

#include "delegate/bridge.h"

#define EXPORT __attribute__((visibility("default")))

// NULL, with the cause in `failure`, if an option is bad or Python cannot start.
TfLiteDelegate* delegate_create(const char* const* keys, const char* const* values, size_t count,
                                delegate_failure* failure);
void delegate_destroy(TfLiteDelegate* delegate);

#endif
