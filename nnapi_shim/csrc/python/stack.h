// A host's threads may have far less stack than Python, its imports and OpenBLAS need.
#ifndef SHIM_PYTHON_STACK_H
#define SHIM_PYTHON_STACK_H

#include <stdbool.h>

bool shim_is_on_this_stack(const void* address);

// The caller of the rest holds the GIL.

// Calls `work` on this thread: on its own stack if enough of that is left, else on a temporary one.
// Returns false, and does not call it, if memory runs out.
bool shim_with_deep_stack(void (*work)(void*), void* argument);

// From 3.14 on, Python refuses to run in the last 32 KB of a stack, where it could not even reach
// the call above. If the stack is short, this lifts that guard, and returns true.
bool shim_lift_stack_guard(void);
void shim_restore_stack_guard(void);

#endif
