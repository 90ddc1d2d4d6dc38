#include "nnapi_shim/csrc/api/memory_desc.h"

#include <stdlib.h>

#include "nnapi_shim/csrc/api/shape.h"
#include "nnapi_shim/csrc/base/refusal.h"

struct shim_role {
  shim_role* next;
  ANeuralNetworksCompilation* compilation;
  uint32_t position;
};

bool shim_memory_desc_has_role(const ANeuralNetworksMemoryDesc* desc,
                               const ANeuralNetworksCompilation* compilation, uint32_t position) {
  for (const shim_role* role = desc->roles; role != NULL; role = role->next) {
    if (role->compilation == compilation && role->position == position) return true;
  }
  return false;
}

static void clean_up(void* object) {
  ANeuralNetworksMemoryDesc* desc = object;
  for (shim_role *role = desc->roles, *next; role != NULL; role = next) {
    next = role->next;
    shim_release(role->compilation);
    free(role);
  }
}

int ANeuralNetworksMemoryDesc_create(ANeuralNetworksMemoryDesc** desc) {
  SHIM_REQUIRE(desc);
  if ((*desc = shim_object_create(sizeof **desc, clean_up)) == NULL) {
    return ANEURALNETWORKS_OUT_OF_MEMORY;
  }
  (*desc)->tensor.shape = SHIM_UNKNOWN_SHAPE;
  return SHIM_OK;
}

void ANeuralNetworksMemoryDesc_free(ANeuralNetworksMemoryDesc* desc) { shim_release(desc); }

static int check_open(const ANeuralNetworksMemoryDesc* desc) {
  return desc->finished ? SHIM_REFUSE(BAD_STATE, "the descriptor is finished already") : SHIM_OK;
}

static int merge(shim_shape* shape, const shim_shape* other) {
  if (shim_shape_merge(shape, other)) return SHIM_OK;
  return SHIM_REFUSE(BAD_DATA, "the shapes %s and %s disagree", shim_shape_text(shape).text,
                     shim_shape_text(other).text);
}

static int add_role(ANeuralNetworksMemoryDesc* desc, const ANeuralNetworksCompilation* compilation,
                    bool is_output, uint32_t index, float frequency) {
  SHIM_TRY(check_open(desc));
  // Not BAD_STATE, on Android.
  if (shim_compilation_check_finished(compilation) != SHIM_OK) return ANEURALNETWORKS_BAD_DATA;
  uint32_t position;
  SHIM_TRY(shim_model_find_port(compilation->model, is_output, index, &position));
  if (shim_memory_desc_has_role(desc, compilation, position)) {
    return SHIM_REFUSE(BAD_DATA, "the descriptor has this role already");
  }
  if (!(frequency > 0 && frequency <= 1)) {
    return SHIM_REFUSE(BAD_DATA, "the frequency is %g, not above 0 and at most 1", frequency);
  }
  shim_port tensor = compilation->model->ports[position];
  if (desc->roles != NULL && tensor.encoding != desc->tensor.encoding) {
    return SHIM_REFUSE(BAD_DATA, "this role's type, scale or zero point differs from the others'");
  }
  SHIM_TRY(merge(&tensor.shape, &desc->tensor.shape));

  shim_role* role = shim_allocate(sizeof *role);
  if (role == NULL) return ANEURALNETWORKS_OUT_OF_MEMORY;
  *role = (shim_role){desc->roles, shim_retain(compilation), position};
  desc->roles = role;
  desc->tensor = tensor;
  return SHIM_OK;
}

int ANeuralNetworksMemoryDesc_addInputRole(ANeuralNetworksMemoryDesc* desc,
                                           const ANeuralNetworksCompilation* compilation,
                                           uint32_t index, float frequency) {
  SHIM_REQUIRE(desc, compilation);
  return add_role(desc, compilation, false, index, frequency);
}

int ANeuralNetworksMemoryDesc_addOutputRole(ANeuralNetworksMemoryDesc* desc,
                                            const ANeuralNetworksCompilation* compilation,
                                            uint32_t index, float frequency) {
  SHIM_REQUIRE(desc, compilation);
  return add_role(desc, compilation, true, index, frequency);
}

int ANeuralNetworksMemoryDesc_setDimensions(ANeuralNetworksMemoryDesc* desc, uint32_t rank,
                                            const uint32_t* dimensions) {
  SHIM_REQUIRE(desc);
  SHIM_REQUIRE_IF(rank > 0, dimensions);
  SHIM_TRY(check_open(desc));
  shim_shape shape;
  SHIM_TRY(shim_shape_read(rank, dimensions, &shape));
  return merge(&desc->tensor.shape, &shape);
}

int ANeuralNetworksMemoryDesc_finish(ANeuralNetworksMemoryDesc* desc) {
  SHIM_REQUIRE(desc);
  SHIM_TRY(check_open(desc));
  if (desc->roles == NULL) return SHIM_REFUSE(BAD_DATA, "the descriptor has no role");
  desc->finished = true;
  return SHIM_OK;
}
