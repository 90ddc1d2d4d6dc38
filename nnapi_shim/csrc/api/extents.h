// The shapes that a plan serves. A plan for bounds has open axes, and any other plan none.
#ifndef SHIM_EXTENTS_H
#define SHIM_EXTENTS_H

#include "nnapi_shim/csrc/bridge/backend_table.h"
#include "nnapi_shim/csrc/runtime/plan.h"

// Whether a plan, or NULL, that was made for the shapes of `planned` serves those of `inputs`.
// Omitted inputs, which must be the same in both, are passed over.
bool shim_plan_serves(const shim_plan* plan, const shim_value* planned, const shim_value* inputs,
                      uint32_t count);

// The rest take inputs that the plan serves.

// Turns the shapes of the outputs for any such inputs into those for these. One that a count
// decides gets the rank -1.
void shim_plan_output_shapes(const shim_plan* plan, const shim_value* inputs, shim_shape* outputs);

// Writes what a run needs: at most SHIM_MAX_EXTENTS values. Each count starts as its bound.
void shim_plan_extents(const shim_plan* plan, const shim_value* inputs, int32_t* extents);

// Turns any shape of an output into that for these extents. False if a count decides it, which
// only a run can tell.
bool shim_plan_output_shape(const shim_plan* plan, const int32_t* extents, uint32_t output,
                            shim_shape* shape);

#endif
