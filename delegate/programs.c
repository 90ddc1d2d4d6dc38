#include "delegate/programs.h"

#include <stdlib.h>
#include <string.h>

#include "delegate/python.h"
#include "delegate/tensors.h"

size_t program_size(const delegate_program* program) {
  const size_t count = (size_t)program->input_count + program->output_count;
  return sizeof *program + count * sizeof(delegate_binding);
}

bool program_fits(const delegate_program* program, const TfLiteContext* context) {
  for (uint32_t i = 0; i < program->input_count; i++) {
    const delegate_binding* input = &program->bindings[i];
    if (input->tensor < 0) continue;
    const TfLiteTensor* tensor = &context->tensors[input->tensor];
    if (!tensor_has_shape(tensor, &input->shape)) return false;
    if (input->value_bytes > 0 &&
        !tensor_is_prepared_as(tensor, input->value, input->value_bytes)) {
      return false;
    }
  }
  return true;
}

bool program_read_shapes(const delegate_program* program, const TfLiteContext* context,
                         shim_shape* shapes) {
  for (uint32_t i = 0; i < program->input_count; i++) {
    const delegate_binding* input = &program->bindings[i];
    shapes[i] = binding_operand_shape(input);
    if (input->tensor < 0) continue;
    const TfLiteIntArray* dims = context->tensors[input->tensor].dims;
    if (dims == NULL || dims->size != input->shape.rank) return false;
    memcpy(shapes[i].sizes, dims->data, dims->size * sizeof(int32_t));
  }
  return true;
}

static bool keeps_form(const delegate_binding* output, const shim_shape* shape,
                       const TfLiteContext* context) {
  if (output->variable >= 0) return true;  // The model reshapes its value to a constant.
  if (output->is_state) return tensor_has_shape(&context->tensors[output->tensor], shape);
  return output->shape.rank <= 0 || output->shape.rank == shape->rank;
}

bool program_follow(delegate_program* program, const TfLiteContext* context) {
  const uint32_t inputs = program->input_count, count = inputs + program->output_count;
  shim_shape* shapes = program->follows_sizes ? malloc(count * sizeof *shapes) : NULL;
  bool follows = shapes != NULL && program_read_shapes(program, context, shapes) &&
                 program->ours->planned_shapes(program->compilation, shapes, shapes + inputs);
  for (uint32_t i = inputs; follows && i < count; i++) {
    follows = keeps_form(&program->bindings[i], &shapes[i], context);
  }
  for (uint32_t i = 0; follows && i < count; i++) {
    if (program->bindings[i].shape.rank > 0) program->bindings[i].shape = shapes[i];
  }
  free(shapes);
  return follows;
}

void program_free(delegate_program* program) {
  if (program == NULL) return;
  if (program->owner == NULL) runtime->ANeuralNetworksCompilation_free(program->compilation);
  python_release(program->owner);
  free(program);
}

// Puts it first, in place of the one at `position`.
static void bring_forward(programs* self, int position, delegate_program* program) {
  // Only one runs at a time, so one arena does for all.
  const delegate_program* last = self->by_recency[0];
  if (last != NULL && last->ours != NULL && program->ours != NULL) {
    last->ours->swap_workspaces(last->compilation, program->compilation);
  }
  memmove(self->by_recency + 1, self->by_recency, position * sizeof program);
  self->by_recency[0] = program;
}

delegate_program* programs_find(programs* self, const TfLiteContext* context) {
  for (int i = 0; i < KEPT_PROGRAMS && self->by_recency[i] != NULL; i++) {
    delegate_program* program = self->by_recency[i];
    if (!program_fits(program, context) && !program_follow(program, context)) continue;
    bring_forward(self, i, program);
    return program;
  }
  return NULL;
}

// One that follows sizes stands for all such of its compilation.
static bool replaces(const delegate_program* program, const delegate_program* older) {
  return program->follows_sizes && older->follows_sizes &&
         program->compilation == older->compilation;
}

void programs_add(programs* self, delegate_program* program) {
  delegate_program** kept = self->by_recency;
  int i = 0;
  while (i < KEPT_PROGRAMS - 1 && kept[i] != NULL && !replaces(program, kept[i])) i++;
  delegate_program* dropped = kept[i];
  bring_forward(self, i, program);
  program_free(dropped);
}

void programs_clear(programs* self) {
  for (int i = 0; i < KEPT_PROGRAMS; i++) program_free(self->by_recency[i]);
  *self = (programs){0};
}
