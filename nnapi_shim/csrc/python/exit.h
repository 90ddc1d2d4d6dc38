// OpenBLAS and NVRTC tear themselves down when the process exits, and then crash or hang it if
// another thread is in them. So an exit first waits for such calls, and no more of them begin.
#ifndef SHIM_PYTHON_EXIT_H
#define SHIM_PYTHON_EXIT_H

#include <stdbool.h>

// Around such a call, which must not be made if the first returns false. They nest.
bool shim_begin_exit_delay(void);
void shim_end_exit_delay(void);

// Within a delay, before loading a library that registers destructors, which `exit` would run ahead
// of our handler. The main thread's exit then waits before it runs any. False if that has begun.
bool shim_expect_destructors(void);

// Has `exit` wait before it runs the destructors that have been registered so far.
void shim_watch_exit(void);

// Waits while Python can still let threads finish. The caller's own calls remain safe.
void shim_before_python_exits(void);

#endif
