#include "delegate/stored_partition.h"

#include <stdlib.h>
#include <string.h>

#include "delegate/programs.h"
#include "delegate/python.h"
#include "delegate/tensors.h"

typedef struct {
  shim_digest compilation;  // Zeros for none.
  // The delegate_program follows, without its pointers.
} program_header;

stored_partition stored_partition_of(stored_model* model, const TfLiteDelegateParams* params) {
  stored_partition self = {stored_model_retain(model), model->subgraph, params, model->claim_id,
                           model->is_warm ? model->claim.notes : NULL};
  runtime->shim_digest_add(&self.id, params->nodes->data, params->nodes->size * sizeof(int32_t));
  return self;
}

static bool store_compilation(const stored_partition* self, const delegate_program* program,
                              shim_digest* id) {
  shim_shape* inputs = malloc(program->input_count * sizeof *inputs);
  for (uint32_t i = 0; inputs != NULL && i < program->input_count; i++) {
    inputs[i] = binding_operand_shape(&program->bindings[i]);
  }
  const stored_model* model = self->model;
  const bool is_stored =
      inputs != NULL && program->ours != NULL &&
      constants_are_unchanged(&model->constants, &model->graphs->subgraphs[self->subgraph],
                              self->params->nodes) &&
      runtime->shim_compilation_store(program->compilation, inputs, model->store,
                                      &model->constants.places, false, id);
  free(inputs);
  return is_stored;
}

void stored_partition_add(const stored_partition* self, const delegate_program* program) {
  const size_t size = sizeof(program_header) + program_size(program);
  program_header* header = calloc(1, size);
  if (header != NULL &&
      (program->compilation == NULL || store_compilation(self, program, &header->compilation))) {
    delegate_program* stored = memcpy(header + 1, program, program_size(program));
    memset(stored, 0, offsetof(delegate_program, kept_executions));
    runtime->shim_store_put(self->model->store, self->id, header, size);
  }
  free(header);
}

static ANeuralNetworksCompilation* restore_compilation(const stored_model* model, shim_digest id,
                                                       const delegate_program* program,
                                                       const TfLiteContext* context) {
  shim_shape* inputs = malloc(program->input_count * sizeof *inputs);
  ANeuralNetworksCompilation* compilation =
      inputs != NULL && program_read_shapes(program, context, inputs)
          ? runtime->shim_compilation_restore(model->store, &model->constants.places, id, inputs)
          : NULL;
  free(inputs);
  return compilation;
}

static delegate_program* restore(const stored_model* model, const program_header* header,
                                 const TfLiteContext* context) {
  const delegate_program* stored = (const void*)(header + 1);
  const bool fits = program_fits(stored, context);
  if (!fits && !stored->follows_sizes) return NULL;
  ANeuralNetworksCompilation* compilation = NULL;
  if (!shim_digest_equals(header->compilation, (shim_digest){0})) {
    compilation = restore_compilation(model, header->compilation, stored, context);
    if (compilation == NULL) return NULL;
  }
  delegate_program* program = malloc(program_size(stored));
  if (program != NULL) {
    memcpy(program, stored, program_size(stored));
    program->nnapi = runtime_functions();
    program->ours = compilation != NULL ? &runtime->client : NULL;
    program->compilation = compilation;
    if (fits || program_follow(program, context)) return program;
  }
  runtime->ANeuralNetworksCompilation_free(compilation);
  free(program);
  return NULL;
}

delegate_program* stored_partition_find(const stored_partition* self,
                                        const TfLiteContext* context) {
  const stored_model* model = self->model;
  delegate_program* program = NULL;
  const void* cursor = NULL;
  for (shim_blob* found; program == NULL && !model->is_write_only &&
                         (found = runtime->shim_store_find(model->store, self->id, &cursor));) {
    program = restore(model, runtime->shim_blob_data(found), context);
  }
  return program;
}

static shim_digest waiting_id(const stored_partition* self, const TfLiteContext* context) {
  shim_digest id = self->id;
  const TfLiteIntArray* inputs = self->params->inputs;
  for (int32_t i = 0; i < inputs->size; i++) {
    const TfLiteIntArray* dims =
        inputs->data[i] < 0 ? NULL : context->tensors[inputs->data[i]].dims;
    if (dims != NULL) runtime->shim_digest_add(&id, dims->data, dims->size * sizeof(int32_t));
  }
  runtime->shim_digest_add(&id, NULL, 0);  // Without inputs it would still be the programs' id.
  return id;
}

void stored_partition_note_waiting(const stored_partition* self, const TfLiteContext* context) {
  runtime->shim_store_put(self->model->store, waiting_id(self, context), NULL, 0);
}

bool stored_partition_can_wait(const stored_partition* self, const TfLiteContext* context) {
  return !self->model->is_write_only &&
         runtime->shim_store_find(self->model->store, waiting_id(self, context), NULL) != NULL;
}
