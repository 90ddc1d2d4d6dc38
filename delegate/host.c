// The layout that TFLite and LiteRT share on 64-bit Linux, and how much of it a host has.
#include "delegate/host.h"

#include <dlfcn.h>
#include <link.h>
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

// The messages of LiteRT's kernel and of its XNNPACK delegate. No other host has that option.
static bool mentions_quant_spec(const char* bytes, size_t size) {
  static const char kernel[] = "FullyConnected quant_spec", xnnpack[] = "quant_spec in node";
  return memmem(bytes, size, kernel, strlen(kernel)) ||
         memmem(bytes, size, xnnpack, strlen(xnnpack));
}

// Returns 0 for another library than the one that holds `code`, and else a host_release.
static int read_release(struct dl_phdr_info* library, size_t size, void* code) {
  (void)size;
  const ElfW(Phdr)* first = library->dlpi_phdr, *end = first + library->dlpi_phnum;
  bool is_host = false;
  ElfW(Word) strings = PF_R | PF_X;  // Unless the linker gave them a segment of their own.
  for (const ElfW(Phdr)* each = first; each < end; each++) {
    if (each->p_type != PT_LOAD) continue;
    is_host |= (uintptr_t)code - library->dlpi_addr - each->p_vaddr < each->p_memsz;
    if (each->p_flags == PF_R) strings = PF_R;
  }
  for (const ElfW(Phdr)* each = first; is_host && each < end; each++) {
    if (each->p_type == PT_LOAD && each->p_flags == strings &&
        mentions_quant_spec((const char*)(library->dlpi_addr + each->p_vaddr), each->p_filesz)) {
      return HOST_RELEASE_LITERT_2_3;
    }
  }
  return is_host ? HOST_RELEASE_TFLITE_2_14 : 0;
}

// From TFLite 2.14 on only its strings tell, which are searched once for all subgraphs and models.
static host_release later_release(void* code) {
  static void* _Atomic seen[HOST_RELEASE_LITERT_2_3 + 1];
  for (host_release each = HOST_RELEASE_TFLITE_2_14; each <= HOST_RELEASE_LITERT_2_3; each++) {
    if (seen[each] == code) return each;
  }
  const host_release release = dl_iterate_phdr(read_release, code);
  seen[release] = code;
  return release;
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
  const host_release release = later_release(context->GetExecutionPlan);
  return (host_identity){release, host.dli_fname, count_subgraphs(context), host_shows_ends};
}
