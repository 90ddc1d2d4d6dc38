// The node that stands for a partition in the host's graph.
#ifndef DELEGATE_KERNEL_H
#define DELEGATE_KERNEL_H

#include "delegate/host.h"

extern const TfLiteRegistration kernel_registration;

#endif
