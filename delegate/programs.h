// The programs that a partition has used last, so that shapes seen before need no Python.
#ifndef DELEGATE_PROGRAMS_H
#define DELEGATE_PROGRAMS_H

#include "delegate/bridge.h"

// Most partitions need one. Each of the others is right for one set of shapes.
enum { KEPT_PROGRAMS = 64 };

typedef struct {
  delegate_program* by_recency[KEPT_PROGRAMS];
} programs;

size_t program_size(const delegate_program* program);

// Whether it is for the inputs as they are now.
bool program_fits(const delegate_program* program, const TfLiteContext* context);

// The shapes that its inputs have now, as NNAPI sees them. False if a rank is not the program's.
bool program_read_shapes(const delegate_program* program, const TfLiteContext* context,
                         shim_shape* shapes);

// Makes it fit, if its compilation has a plan for the inputs' sizes. It must have no runner.
bool program_follow(delegate_program* program, const TfLiteContext* context);

// Frees a program from malloc, and lets go of its compilation. Accepts NULL.
void program_free(delegate_program* program);

// One that fits or has followed, or NULL.
delegate_program* programs_find(programs* self, const TfLiteContext* context);

// Takes the program over, and may free another. None may have a runner.
void programs_add(programs* self, delegate_program* program);
void programs_clear(programs* self);

#endif
