// The layout that tflite-runtime 2.14, LiteRT and TensorFlow share on 64-bit Linux.
#include "delegate/host.h"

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

CHECK_OFFSET(TfLiteDelegate, flags, 40);

CHECK_OFFSET(TfLiteRegistration, builtin_code, 40);
CHECK_OFFSET(TfLiteRegistration, version, 56);

CHECK_OFFSET(TfLiteContext, ResizeTensor, 32);
CHECK_OFFSET(TfLiteContext, GetNodeAndRegistration, 56);
CHECK_OFFSET(TfLiteContext, recommended_num_threads, 72);
CHECK_OFFSET(TfLiteContext, allow_fp32_relax_to_fp16, 96);
CHECK_OFFSET(TfLiteContext, PreviewDelegatePartitioning, 152);
