// Lets Python survive a fork. The gate is a readers-writer lock, which visits share and a fork
// takes: it holds up new visits and waits for those under way, so that the child inherits no
// import, lock or compilation that is half done.
#ifndef SHIM_PYTHON_FORK_H
#define SHIM_PYTHON_FORK_H

// Around each visit. They nest.
void shim_fork_pass_in(void);
void shim_fork_pass_out(void);

// How many visits this thread is in.
int shim_visit_depth(void);

// Around a fork; the child finds the gate open. They nest.
void shim_fork_close_gate(void);
void shim_fork_open_gate(void);

#endif
