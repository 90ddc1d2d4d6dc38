// The layout that TFLite and LiteRT share on 64-bit Linux, and how much of it a host has.
#include "delegate/host.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nnapi_shim/csrc/base/model_limits.h"

#define CHECK_SIZE(type, size) _Static_assert(sizeof(type) == size, #type)
#define CHECK_OFFSET(type, field, offset) _Static_assert(offsetof(type, field) == offset, #field)

CHECK_SIZE(TfLiteTensor, 112);
CHECK_OFFSET(TfLiteTensor, dims, 16);
CHECK_OFFSET(TfLiteTensor, allocation, 32);
CHECK_OFFSET(TfLiteTensor, bytes, 40);
CHECK_OFFSET(TfLiteTensor, name, 56);
CHECK_OFFSET(TfLiteTensor, is_variable, 77);
CHECK_OFFSET(TfLiteTensor, quantization_type, 80);
CHECK_OFFSET(TfLiteTensor, sparsity, 96);

CHECK_SIZE(TfLiteAffineQuantization, 24);
CHECK_SIZE(TfLiteDimensionMetadata, 24);
CHECK_SIZE(TfLiteDelegateParams, 32);

CHECK_SIZE(TfLiteNode, 80);
CHECK_OFFSET(TfLiteNode, user_data, 32);
CHECK_OFFSET(TfLiteNode, custom_data, 48);
CHECK_OFFSET(TfLiteNode, has_side_effect, 72);

CHECK_OFFSET(TfLiteDelegate, flags, 40);

CHECK_OFFSET(TfLiteRegistration, builtin_code, 40);
CHECK_OFFSET(TfLiteRegistration, version, 56);

CHECK_OFFSET(TfLiteContext, ResizeTensor, 32);
CHECK_OFFSET(TfLiteContext, GetNodeAndRegistration, 56);
CHECK_OFFSET(TfLiteContext, recommended_num_threads, 72);
CHECK_OFFSET(TfLiteContext, allow_fp32_relax_to_fp16, 96);
CHECK_OFFSET(TfLiteContext, PreviewDelegatePartitioning, 152);
CHECK_OFFSET(TfLiteContext, AcquireSubgraphContext, 184);

CHECK_OFFSET(host_subgraph, nodes, 224);
CHECK_OFFSET(host_subgraph, inputs, 256);

size_t host_array_bytes(const TfLiteIntArray* array) {
  return array != NULL ? sizeof *array + array->size * sizeof *array->data : 0;
}

static bool is_list(const host_vector* vector) {
  const uintptr_t begin = (uintptr_t)vector->begin, end = (uintptr_t)vector->end;
  return begin <= end && end <= (uintptr_t)vector->limit && (begin > 0 || end == 0) &&
         (begin | end) % sizeof(int32_t) == 0 && end - begin <= SHIM_MAX_OPERANDS * sizeof(int32_t);
}

bool host_shows_ends(TfLiteContext* context) {
  const host_subgraph* members = (const host_subgraph*)context;
  TfLiteIntArray* plan;
  if (context->GetExecutionPlan(context, &plan) != HOST_OK) return false;
  TfLiteNode* first = (TfLiteNode*)members->nodes.end;
  TfLiteRegistration* registration;
  if (plan->size > 0) context->GetNodeAndRegistration(context, 0, &first, &registration);
  return members->nodes.begin == (const char*)first && members->is_consistent == 1 &&
         is_list(&members->inputs) && is_list(&members->outputs);
}

static bool lies_in(const Dl_info* library, const void* address) {
  Dl_info found;
  return dladdr(address, &found) != 0 && found.dli_fbase == library->dli_fbase;
}

static void say_nothing(TfLiteContext* context, const char* format, ...) {
  (void)context;
  (void)format;
}

// The only way to tell is to ask for one too many, which the host would report.
static int32_t count_subgraphs(TfLiteContext* context) {
  __typeof__(context->ReportError) report = context->ReportError;
  context->ReportError = say_nothing;
  int32_t known = 0, missing = INT32_MAX;
  while (known + 1 < missing) {
    const int32_t index = known + (missing - known) / 2;
    TfLiteContext* found;
    const bool exists = context->AcquireSubgraphContext(context, index, &found) == HOST_OK;
    if (exists) context->ReleaseSubgraphContext(context, index);
    *(exists ? &known : &missing) = index;
  }
  context->ReportError = report;
  return missing;
}

// Only the Python package beside the library tells.
static bool is_litert_2_4(const char* library) {
  static const char folder[] = "/ai_edge_litert";
  char path[PATH_MAX + sizeof "/__init__.py"], line[128];
  char* name = realpath(library, path) ? strrchr(path, '/') : path;
  if (name < path + strlen(folder) || memcmp(name - strlen(folder), folder, strlen(folder)) != 0) {
    return false;
  }
  strcpy(name, "/__init__.py");
  FILE* file = fopen(path, "re");
  if (file == NULL) return false;
  int major = 0, minor = 0;
  while (fgets(line, sizeof line, file) &&
         sscanf(line, "__version__ = \"%d.%d", &major, &minor) < 2) {
  }
  fclose(file);
  // A nightly build bears the number of the release to come.
  return major > 2 || (major == 2 && minor - (strstr(line, "dev") != NULL) >= 4);
}

// A host does not state its release, but its context has gained functions over time. The context
// is a member of the host's Subgraph, so in place of one that it lacks lies the next member of that
// object, which can be read and never points to code.
bool host_opens_subgraphs(const TfLiteContext* context) {
  Dl_info host;
  return dladdr(context->GetExecutionPlan, &host) != 0 &&
         lies_in(&host, context->AcquireSubgraphContext) &&
         lies_in(&host, context->ReleaseSubgraphContext);
}

host_identity host_identify(TfLiteContext* context) {
  Dl_info host;
  if (dladdr(context->GetExecutionPlan, &host) == 0 || !lies_in(&host, context->GetModelMetadata)) {
    return (host_identity){.release = HOST_RELEASE_TOO_OLD, .library = ""};
  }
  if (!host_opens_subgraphs(context)) {
    return (host_identity){.release = HOST_RELEASE_TFLITE_2_7, .library = host.dli_fname};
  }
  const host_release release =
      is_litert_2_4(host.dli_fname) ? HOST_RELEASE_LITERT_2_4 : HOST_RELEASE_TFLITE_2_14;
  return (host_identity){release, host.dli_fname, count_subgraphs(context), host_shows_ends};
}
