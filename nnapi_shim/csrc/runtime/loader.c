#include "nnapi_shim/csrc/runtime/loader.h"

#include <stdlib.h>
#include <string.h>

static bool load_image(shim_plan* plan, const void* image, size_t size) {
  if ((plan->image = shim_blob_create(size)) == NULL) return false;
  const char* base = memcpy(shim_blob_data(plan->image), image, size);
  const shim_plan_header* header = plan->header = (const shim_plan_header*)base;
  plan->steps = (const shim_step*)(base + header->steps);
  plan->instructions = (const shim_instruction*)(base + header->instructions);
  plan->refs = (const shim_ref*)(base + header->refs);
  plan->params = base + header->params;
  plan->text = base + header->text;
  return header->isa == nk_detect_isa(header->isa);
}

static bool find_kernels(shim_plan* plan) {
  const shim_plan_header* header = plan->header;
  const uint32_t* names = (const uint32_t*)((const char*)header + header->kernel_names);
  plan->kernels = calloc(header->kernel_count + 1, sizeof *plan->kernels);
  if (plan->kernels == NULL) return false;
  for (uint32_t i = 0; i < header->kernel_count; i++) {
    const nk_kernel* kernel = nk_find_kernel(plan->text + names[i], header->isa);
    if (kernel == NULL) return false;
    plan->kernels[i] = kernel->function;
  }
  return true;
}

static bool retain_constants(shim_plan* plan, shim_blob* const* constants, size_t count) {
  plan->constants = calloc(count + 1, sizeof *plan->constants);
  plan->constant_data = calloc(count + 1, sizeof *plan->constant_data);
  if (plan->constants == NULL || plan->constant_data == NULL) return false;
  for (size_t i = 0; i < count; i++) {
    shim_blob_retain(plan->constants[i] = constants[i]);
    plan->constant_data[i] = shim_blob_data(constants[i]);
  }
  plan->constant_count = count;
  return true;
}

shim_plan* shim_plan_load(const void* image, size_t size, shim_blob* const* constants,
                          size_t constant_count) {
  shim_plan* plan = calloc(1, sizeof *plan);
  if (plan == NULL) return NULL;
  atomic_init(&plan->references, 1);
  if (load_image(plan, image, size) && find_kernels(plan) &&
      retain_constants(plan, constants, constant_count)) {
    return plan;
  }
  shim_plan_release(plan);
  return NULL;
}

shim_run_result shim_plan_upload(shim_plan* plan) {
  const uint32_t count = plan->header->step_count;
  shim_run_result result = {.status = SHIM_RUN_OK};
  for (uint32_t i = 0; i < count && result.status == SHIM_RUN_OK; i++) {
    if (plan->steps[i].kind != SHIM_STEP_GPU) continue;
    if (plan->programs == NULL && (plan->programs = calloc(count, sizeof(void*))) == NULL) {
      return (shim_run_result){SHIM_RUN_OUT_OF_MEMORY, "the plan", "no memory for its steps"};
    }
    const shim_gpu_header* image = (const shim_gpu_header*)(plan->params + plan->steps[i].count);
    result = shim_gpu_program_load(image, plan->constants, &plan->programs[i]);
  }
  return result;
}

void shim_plan_retain(shim_plan* plan) { atomic_fetch_add(&plan->references, 1); }

bool shim_plan_is_retained(const shim_plan* plan) { return plan->references > 1; }

void shim_plan_release(shim_plan* plan) {
  if (plan == NULL || atomic_fetch_sub(&plan->references, 1) > 1) return;
  for (uint32_t i = 0; plan->programs != NULL && i < plan->header->step_count; i++) {
    shim_gpu_program_free(plan->programs[i]);
  }
  free(plan->programs);
  for (size_t i = 0; i < plan->constant_count; i++) shim_blob_release(plan->constants[i]);
  free(plan->constant_data);
  free(plan->constants);
  free(plan->kernels);
  shim_blob_release(plan->image);
  if (plan->store != NULL) plan->close_store(plan->store);
  free(plan);
}

static int32_t gpu_port(const shim_plan* plan, shim_space space, uint32_t index) {
  const int32_t* ports = (const int32_t*)((const char*)plan->header + plan->header->gpu_ports);
  const uint32_t position = 2 * index + (space == SHIM_SPACE_OUTPUT);
  return position < plan->header->gpu_port_count ? ports[position] : 0;
}

bool shim_plan_keeps_on_gpu(const shim_plan* plan, shim_space space, uint32_t index) {
  return gpu_port(plan, space, index) != 0;
}

bool shim_plan_ties_on_gpu(const shim_plan* plan, uint32_t input, uint32_t output) {
  const int32_t step = gpu_port(plan, SHIM_SPACE_INPUT, input);
  return step > 0 && step == gpu_port(plan, SHIM_SPACE_OUTPUT, output);
}

const shim_tie* shim_plan_ties(const shim_plan* plan, uint32_t* count) {
  *count = plan->header->tie_count;
  return (const shim_tie*)((const char*)plan->header + plan->header->ties);
}
