// Runs a program on the host's buffers. While they stay in place, a run allocates nothing.
#ifndef DELEGATE_RUNNER_H
#define DELEGATE_RUNNER_H

#include "delegate/bridge.h"

typedef struct delegate_runner delegate_runner;

// The program must outlive the runner.
delegate_runner* runner_create(const delegate_program* program, const TfLiteContext* variables_home,
                               delegate_failure* failure);
void runner_free(delegate_runner* runner);

// The tensors must have the program's shapes. A failure leaves state tensors as they were,
// and resource variables unless they are updated in place.
bool runner_run(delegate_runner* runner, TfLiteContext* context, delegate_failure* failure);

#endif
