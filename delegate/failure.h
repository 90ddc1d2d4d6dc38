// How an error travels from where it happens to the host.
#ifndef DELEGATE_FAILURE_H
#define DELEGATE_FAILURE_H

#include "delegate/bridge.h"

// Sets the text of `failure` and returns false.
__attribute__((format(printf, 2, 3))) bool fail(delegate_failure* failure, const char* format, ...);

// Hands the failure to the host and returns HOST_ERROR.
TfLiteStatus report_failure(TfLiteContext* context, const delegate_failure* failure);

#endif
