// The values of the resource variables that we have taken. Each lies in a heap tensor that we add
// to the host's first subgraph. So it belongs to one interpreter, is shared by its signatures, and
// outlasts our kernels, which a host may free and make anew at a resize.
#ifndef DELEGATE_VARIABLES_H
#define DELEGATE_VARIABLES_H

#include "delegate/bridge.h"

// These work only while the host's Prepare call lasts.

// The context that holds the variables. NULL in a host that shows one subgraph at a time.
TfLiteContext* variables_home(TfLiteContext* context);
bool variable_exists(TfLiteContext* context, int32_t number);
// Those of the claim's that do not exist yet.
bool variables_create(TfLiteContext* context, const delegate_claim* claim);
// No tensor tells the host that our nodes share variables, so another delegate could reorder them.
void variables_keep_order(TfLiteContext* context, const TfLiteDelegate* delegate);

// NULL unless it exists, with this size.
void* variable_data(const TfLiteContext* home, int32_t number, size_t size);

#endif
