// The structs through which TFLite talks to a delegate. No host ships its headers, so they are
// declared here, as far as we use them; host.c checks their layout. Read by cffi.
#ifndef DELEGATE_HOST_H
#define DELEGATE_HOST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { HOST_OK, HOST_ERROR } TfLiteStatus;

typedef enum {
  HOST_ALLOCATION_CONSTANT = 1,
  HOST_ALLOCATION_ARENA = 2,
  HOST_ALLOCATION_DYNAMIC = 4,   // On the heap, and sized while the graph runs.
  HOST_ALLOCATION_PREPARED = 5,  // On the heap, and filled by its node's prepare.
} TfLiteAllocationType;

typedef enum {
  HOST_QUANTIZATION_NONE,
  HOST_QUANTIZATION_AFFINE,
  HOST_QUANTIZATION_BLOCKWISE,
} TfLiteQuantizationType;

// The builtin codes that the C half looks for.
enum {
  HOST_BUILTIN_EMBEDDING_LOOKUP = 7,
  HOST_BUILTIN_CUSTOM = 32,
  HOST_BUILTIN_GATHER = 36,
  HOST_BUILTIN_DELEGATE = 51,
};

typedef struct {
  int32_t size;
  int32_t data[];
} TfLiteIntArray;

typedef struct {
  int32_t size;
  float data[];
} TfLiteFloatArray;

typedef struct {
  TfLiteFloatArray* scales;
  TfLiteIntArray* zero_points;
  int32_t axis;
} TfLiteAffineQuantization;

typedef struct {
  int32_t scales, zero_points;  // Indices of tensors, or -1.
  int32_t block_size;
} TfLiteBlockwiseQuantization;

typedef struct {
  int32_t is_compressed;
  int32_t dense_size;
  TfLiteIntArray* segments;
  TfLiteIntArray* indices;
} TfLiteDimensionMetadata;

typedef struct {
  TfLiteIntArray* traversal_order;
  TfLiteIntArray* block_map;
  TfLiteDimensionMetadata* levels;
  int32_t level_count;
} TfLiteSparsity;

typedef struct {
  int32_t type;
  void* data;
  TfLiteIntArray* dims;
  float scale;
  int32_t zero_point;
  int32_t allocation;
  size_t bytes;
  const void* owner;
  const char* name;
  void* delegate;
  int32_t buffer_handle;
  bool data_is_stale;
  bool is_variable;
  int32_t quantization_type;
  void* quantization;
  TfLiteSparsity* sparsity;
  const TfLiteIntArray* dims_signature;
} TfLiteTensor;

typedef struct {
  TfLiteIntArray* inputs;
  TfLiteIntArray* outputs;
  TfLiteIntArray* intermediates;
  TfLiteIntArray* temporaries;
  void* user_data;
  void* builtin_data;
  const void* custom_data;
  int32_t custom_data_size;
  void* delegate;
  bool has_side_effect;
} TfLiteNode;

typedef struct TfLiteContext TfLiteContext;

typedef struct TfLiteDelegate {
  void* data;
  TfLiteStatus (*Prepare)(TfLiteContext* context, struct TfLiteDelegate* delegate);
  void* buffer_handle_functions[3];
  int64_t flags;
  void* spare[9];  // Zero: what a host has added or may add.
} TfLiteDelegate;

typedef struct {
  TfLiteDelegate* delegate;
  TfLiteIntArray* nodes;
  TfLiteIntArray* inputs;
  TfLiteIntArray* outputs;
} TfLiteDelegateParams;

typedef struct {
  void* (*init)(TfLiteContext* context, const char* buffer, size_t length);
  void (*free)(TfLiteContext* context, void* user_data);
  TfLiteStatus (*prepare)(TfLiteContext* context, TfLiteNode* node);
  TfLiteStatus (*invoke)(TfLiteContext* context, TfLiteNode* node);
  void* profiling_string;
  int32_t builtin_code;
  const char* custom_name;
  int32_t version;
  void* spare[11];  // Zero in ours, and never read in the host's, which has fewer.
} TfLiteRegistration;

struct TfLiteContext {
  size_t tensor_count;
  TfLiteStatus (*GetExecutionPlan)(TfLiteContext* context, TfLiteIntArray** plan);
  TfLiteTensor* tensors;
  void* subgraph;
  // Takes `dims` over and later gives it to free.
  TfLiteStatus (*ResizeTensor)(TfLiteContext* context, TfLiteTensor* tensor, TfLiteIntArray* dims);
  void (*ReportError)(TfLiteContext* context, const char* format, ...);
  TfLiteStatus (*AddTensors)(TfLiteContext* context, int count, int* first_index);
  TfLiteStatus (*GetNodeAndRegistration)(TfLiteContext* context, int index, TfLiteNode** node,
                                         TfLiteRegistration** registration);
  TfLiteStatus (*ReplaceNodeSubsetsWithDelegateKernels)(TfLiteContext* context,
                                                        TfLiteRegistration registration,
                                                        const TfLiteIntArray* nodes,
                                                        TfLiteDelegate* delegate);
  int32_t recommended_num_threads;
  void* external_context_functions[2];
  bool allow_fp32_relax_to_fp16;
  void* profiler_and_allocators[6];
  // The partitions stay valid until the next call.
  TfLiteStatus (*PreviewDelegatePartitioning)(TfLiteContext* context, const TfLiteIntArray* nodes,
                                              TfLiteDelegateParams** partitions, int* count);
  void* micro_functions[2];
  void* GetModelMetadata;
  // Since TFLite 2.14. Between the two calls, that subgraph's context shows its nodes.
  TfLiteStatus (*AcquireSubgraphContext)(TfLiteContext* context, int index, TfLiteContext** found);
  TfLiteStatus (*ReleaseSubgraphContext)(TfLiteContext* context, int index);
};

// A std::vector, in either C++ library.
typedef struct {
  const char *begin, *end, *limit;
} host_vector;

// The members of the host's Subgraph from its context on. No function of the context tells the
// order of a subgraph's inputs and outputs. These are private: see host_shows_ends.
typedef struct {
  TfLiteContext context;
  void* external_contexts;
  void* operator_cache[2];
  host_vector nodes;  // Each element begins with a TfLiteNode.
  uint8_t is_consistent;
  host_vector inputs, outputs;  // Of int32_t.
} host_subgraph;

// The releases of TFLite whose structs we tell apart. Each stands for the later ones too.
typedef enum {
  HOST_RELEASE_TOO_OLD,  // Its tensors, nodes and options may be shorter than we declare them.
  HOST_RELEASE_TFLITE_2_7,
  HOST_RELEASE_TFLITE_2_14,
  HOST_RELEASE_LITERT_2_3,
} host_release;

typedef struct {
  host_release release;
  const char* library;     // The file that holds the host's code.
  int32_t subgraph_count;  // 0 if the host shows only one at a time.
  bool (*shows_ends)(TfLiteContext* context);
} host_identity;

size_t host_array_bytes(const TfLiteIntArray* array);  // 0 for NULL.

// Whether the `inputs` and `outputs` of this host_subgraph can be read. A wrong order would be a
// wrong answer, so all that surrounds them must be as expected.
bool host_shows_ends(TfLiteContext* context);

bool host_opens_subgraphs(const TfLiteContext* context);
host_identity host_identify(TfLiteContext* context);

#endif
