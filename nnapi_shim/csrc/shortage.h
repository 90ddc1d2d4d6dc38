// Tells whether a failure that gives no cause came from a lack of memory.
#ifndef SHIM_SHORTAGE_H
#define SHIM_SHORTAGE_H

// OUT_OF_MEMORY if the process cannot map a thread's stack or a library any more, else `otherwise`.
int shim_blame_memory(int otherwise);

#endif
