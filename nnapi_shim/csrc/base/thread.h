// Short-lived threads of our own, and the one lock of the C side.
#ifndef SHIM_THREAD_H
#define SHIM_THREAD_H

#include <pthread.h>
#include <stdbool.h>

// The thread has a stack deep enough for Python and takes none of the host's signals.
// Returns a ResultCode.
int shim_start_thread(pthread_t* thread, void* (*work)(void*), void* argument);

bool shim_is_main_thread(void);

// Guards a few instructions at a time, never a call into Python. It is free after a fork.
void shim_lock(void);
void shim_unlock(void);

#endif
