// The part of NVIDIA's driver API that we call, declared here so that the build needs no toolkit.
// tests/devices/cuda/test_api.py holds it to cuda.h.
#ifndef SHIM_CUDA_API_H
#define SHIM_CUDA_API_H

#include <stddef.h>
#include <stdint.h>

typedef enum { CU_SUCCESS = 0, CU_INVALID_VALUE = 1, CU_OUT_OF_MEMORY = 2 } cu_result_code;
typedef int cu_result;

typedef struct cu_context cu_context;
typedef struct cu_module cu_module;
typedef struct cu_function cu_function;
typedef struct cu_stream cu_stream;
typedef struct cu_event cu_event;
typedef struct cu_graph cu_graph;
typedef struct cu_node cu_node;
typedef struct cu_executable cu_executable;

enum {
  CU_DEVICE_MULTIPROCESSORS = 16,
  CU_DEVICE_RESIDENT_THREADS = 39,
  CU_DEVICE_MAJOR = 75,
  CU_DEVICE_MINOR = 76,
  CU_DEVICE_MAX_SHARED_BYTES = 97,
  CU_DEVICE_RESIDENT_BLOCKS = 106,
  CU_DEVICE_RESERVED_SHARED_BYTES = 111,
  CU_FUNCTION_STATIC_SHARED_BYTES = 1,
  CU_FUNCTION_MAX_SHARED_BYTES = 8,
  CU_FUNCTION_SHARED_PERCENT = 9,
  CU_NODE_CLUSTER = 4,
  CU_STREAM_NON_BLOCKING = 1,
  CU_CAPTURE_RELAXED = 2,
  CU_PROGRAMMATIC = 1,  // Both a port and a type of an edge.
};

typedef struct {
  cu_function* function;
  uint32_t grid[3], block[3], shared_bytes;
  void** arguments;  // The address of each.
  void* unused[3];
} cu_kernel_node;

typedef union {
  uint32_t cluster[3];
  uint64_t padding[8];
} cu_node_attribute;

typedef struct {
  uint8_t from_port, to_port, type, reserved[5];
} cu_edge;

// Each returns a cu_result. With unified addressing, an address on the GPU is a plain pointer.
#define CU_FUNCTIONS(X)                                                                            \
  X(cuInit, unsigned flags)                                                                        \
  X(cuDriverGetVersion, int* version)                                                              \
  X(cuGetErrorString, cu_result result, const char** text)                                         \
  X(cuDeviceGet, int* device, int ordinal)                                                         \
  X(cuDeviceGetAttribute, int* value, int attribute, int device)                                   \
  X(cuDevicePrimaryCtxRetain, cu_context** context, int device)                                    \
  X(cuCtxPushCurrent_v2, cu_context* context)                                                      \
  X(cuCtxPopCurrent_v2, cu_context** context)                                                      \
  X(cuThreadExchangeStreamCaptureMode, int* mode)                                                  \
  X(cuMemAlloc_v2, void** memory, size_t size)                                                     \
  X(cuMemFree_v2, void* memory)                                                                    \
  X(cuMemAllocHost_v2, void** memory, size_t size)                                                 \
  X(cuMemFreeHost, void* memory)                                                                   \
  X(cuMemcpyAsync, void* target, const void* source, size_t size, cu_stream* stream)               \
  X(cuMemsetD8Async, void* target, unsigned char value, size_t size, cu_stream* stream)            \
  X(cuModuleLoadData, cu_module** module, const void* image)                                       \
  X(cuModuleUnload, cu_module* module)                                                             \
  X(cuModuleGetFunction, cu_function** function, cu_module* module, const char* name)              \
  X(cuFuncGetAttribute, int* value, int attribute, cu_function* function)                          \
  X(cuFuncSetAttribute, cu_function* function, int attribute, int value)                           \
  X(cuStreamCreate, cu_stream** stream, unsigned flags)                                            \
  X(cuStreamDestroy_v2, cu_stream* stream)                                                         \
  X(cuStreamSynchronize, cu_stream* stream)                                                        \
  X(cuEventCreate, cu_event** event, unsigned flags)                                               \
  X(cuEventDestroy_v2, cu_event* event)                                                            \
  X(cuEventElapsedTime_v2, float* milliseconds, cu_event* start, cu_event* end)                    \
  X(cuGraphCreate, cu_graph** graph, unsigned flags)                                               \
  X(cuGraphDestroy, cu_graph* graph)                                                               \
  X(cuGraphAddKernelNode_v2, cu_node** node, cu_graph* graph, cu_node* const* after, size_t count, \
    const cu_kernel_node* kernel)                                                                  \
  X(cuGraphKernelNodeSetAttribute, cu_node* node, int attribute, const cu_node_attribute* value)   \
  X(cuGraphAddEventRecordNode, cu_node** node, cu_graph* graph, cu_node* const* after,             \
    size_t count, cu_event* event)                                                                 \
  X(cuGraphAddDependencies_v2, cu_graph* graph, cu_node* const* from, cu_node* const* to,          \
    const cu_edge* edges, size_t count)                                                            \
  X(cuGraphInstantiateWithFlags, cu_executable** executable, cu_graph* graph, uint64_t flags)      \
  X(cuGraphExecDestroy, cu_executable* executable)                                                 \
  X(cuGraphLaunch, cu_executable* executable, cu_stream* stream)

#endif
