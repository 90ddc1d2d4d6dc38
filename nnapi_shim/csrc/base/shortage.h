// Tells whether a failure that gives no cause came from a lack of memory.
#ifndef SHIM_SHORTAGE_H
#define SHIM_SHORTAGE_H

#include <stdbool.h>
#include <stddef.h>

// OUT_OF_MEMORY if the process cannot map a thread's stack or a library any more, else `otherwise`.
int shim_blame_memory(int otherwise);

// Whether this much could be mapped now. Ask before what would abort the process for lack of it:
// loading a C++ library, or a new thread's first use of its variables.
bool shim_has_room(size_t bytes);

#endif
