#include "nnapi_shim/csrc/api/extents.h"

#include "nnapi_shim/csrc/runtime/loader.h"

static const void* table_at(const shim_plan* plan, uint64_t offset) {
  return (const char*)plan->header + offset;
}

static uint32_t size_of(const shim_value* inputs, shim_axis axis) {
  return inputs[axis.port].shape.sizes[axis.axis];
}

static bool admits(const shim_open_input* open, const shim_value* inputs) {
  const uint32_t size = size_of(inputs, open->axis);
  return open->low <= size && size <= open->high && (size - open->low) % open->step == 0 &&
         size == (int64_t)size_of(inputs, open->equals) + open->offset;
}

bool shim_plan_serves(const shim_plan* plan, const shim_value* planned, const shim_value* inputs,
                      uint32_t count) {
  const shim_open_input* open = plan ? table_at(plan, plan->header->open_inputs) : NULL;
  uint32_t left = plan ? plan->header->open_input_count : 0;
  for (uint32_t i = 0; i < count; i++) {
    if (planned[i].data == NULL) continue;
    const shim_shape *wanted = &planned[i].shape, *given = &inputs[i].shape;
    if (wanted->rank != given->rank) return false;
    for (uint32_t axis = 0; (int32_t)axis < given->rank; axis++) {
      if (left > 0 && open->axis.port == i && open->axis.axis == axis) {
        if (!admits(open++, inputs)) return false;
        left--;
      } else if (wanted->sizes[axis] != given->sizes[axis]) {
        return false;
      }
    }
  }
  return true;
}

void shim_plan_extents(const shim_plan* plan, const shim_value* inputs, int32_t* extents) {
  const shim_extent* extent = table_at(plan, plan->header->extents);
  for (uint32_t i = 0; i < plan->header->extent_count; i++, extent++) {
    const int64_t n = extent->divisor ? size_of(inputs, extent->source) : 0;
    extents[i] = (int32_t)((n + extent->offset) / nk_max(extent->divisor, 1));
  }
}

bool shim_plan_output_shape(const shim_plan* plan, const int32_t* extents, uint32_t output,
                            shim_shape* shape) {
  const shim_extent* formulas = table_at(plan, plan->header->extents);
  const shim_open_output* open = table_at(plan, plan->header->open_outputs);
  bool is_known = true;
  for (uint32_t i = 0; i < plan->header->open_output_count; i++, open++) {
    if (open->axis.port != output) continue;
    uint32_t* size = &shape->sizes[open->axis.axis];
    *size = (open->scale > 0 ? open->scale : *size) * extents[open->extent];
    is_known &= formulas[open->extent].divisor != 0;
  }
  return is_known;
}

void shim_plan_output_shapes(const shim_plan* plan, const shim_value* inputs, shim_shape* outputs) {
  int32_t extents[SHIM_MAX_EXTENTS];
  shim_plan_extents(plan, inputs, extents);
  const shim_open_output* open = table_at(plan, plan->header->open_outputs);
  for (uint32_t i = 0; i < plan->header->open_output_count; i++) {
    shim_shape* shape = &outputs[open[i].axis.port];
    if (!shim_plan_output_shape(plan, extents, open[i].axis.port, shape)) shape->rank = -1;
  }
}
