// A host's threads may have far less stack than Python, its imports and OpenBLAS need.
#ifndef SHIM_STACK_H
#define SHIM_STACK_H

#include <stdbool.h>

// Calls `work` on this thread: on its own stack if enough of that is left, else on a temporary one.
// Returns false, and does not call it, if memory runs out.
bool shim_with_deep_stack(void (*work)(void*), void* argument);

#endif
