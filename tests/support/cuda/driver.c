// A stand-in for libcuda.so.1. A "cubin" is the path of a shared library, the GPU's memory is the
// host's between guard pages, and all work is done by the time the call that asks for it returns.
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "grid.h"
#include "kernels_c/clock.h"
#include "nnapi_shim/csrc/cuda/api.h"

#define DECLARE(name, ...) cu_result name(__VA_ARGS__);
CU_FUNCTIONS(DECLARE)

enum { NO_CONTEXT = 201, LAUNCH_FAILED = 719, UNSAFE_IN_CAPTURE = 900 };
enum { DEFAULT_SHARED_BYTES = 48 << 10 };

// What tests may read and set, as `emulator.State`.
struct {
  _Atomic int64_t memory_limit, memory_used, bytes_over_the_bus, objects;
} emulator_state = {.memory_limit = INT64_MAX};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int context_depth, capture_mode;
static _Thread_local char launch_failure[512];

#define NEED_CONTEXT() \
  if (context_depth == 0) return NO_CONTEXT

static cu_result create(void* handle, size_t size) {
  NEED_CONTEXT();
  emulator_state.objects++;
  *(void**)handle = calloc(1, size);
  return CU_SUCCESS;
}

static cu_result destroy(void* object) {
  NEED_CONTEXT();
  emulator_state.objects--;
  free(object);
  return CU_SUCCESS;
}

// The device: an H100

cu_result cuInit(unsigned flags) { return CU_SUCCESS; }

cu_result cuDriverGetVersion(int* version) { return *version = 13000, CU_SUCCESS; }

cu_result cuDeviceGet(int* device, int ordinal) { return *device = ordinal, CU_SUCCESS; }

cu_result cuGetErrorString(cu_result result, const char** text) {
  *text = result == CU_OUT_OF_MEMORY ? "out of memory"
          : result == LAUNCH_FAILED  ? launch_failure
                                     : "the emulator refuses the call";
  return CU_SUCCESS;
}

cu_result cuDeviceGetAttribute(int* value, int attribute, int device) {
  static const int values[] = {[CU_DEVICE_MAJOR] = 9,
                               [CU_DEVICE_MINOR] = 0,
                               [CU_DEVICE_MULTIPROCESSORS] = 132,
                               [CU_DEVICE_MAX_SHARED_BYTES] = 227 << 10,
                               [CU_DEVICE_RESERVED_SHARED_BYTES] = 1024,
                               [CU_DEVICE_RESIDENT_THREADS] = 2048,
                               [CU_DEVICE_RESIDENT_BLOCKS] = 32};
  return *value = values[attribute], CU_SUCCESS;
}

cu_result cuDevicePrimaryCtxRetain(cu_context** context, int device) {
  return *context = (cu_context*)&emulator_state, CU_SUCCESS;
}

cu_result cuCtxPushCurrent_v2(cu_context* context) { return context_depth++, CU_SUCCESS; }

cu_result cuCtxPopCurrent_v2(cu_context** context) { return context_depth--, CU_SUCCESS; }

cu_result cuThreadExchangeStreamCaptureMode(int* mode) {
  const int previous = capture_mode;
  capture_mode = *mode;
  return *mode = previous, CU_SUCCESS;
}

// As if the host were always capturing its default streams, whose handles are small numbers.
static bool is_the_hosts(const cu_stream* stream) { return (uintptr_t)stream <= 2; }

// As if another thread of the host were always capturing a stream.
static cu_result unsafe_call(void) {
  return capture_mode == CU_CAPTURE_RELAXED ? CU_SUCCESS : UNSAFE_IN_CAPTURE;
}

// Memory

typedef struct allocation {
  struct allocation* next;
  char* memory;
  size_t size;
  bool is_pinned, is_constant;
} allocation;

static allocation* allocations;

// NULL for the host's own memory.
static allocation* allocation_at(const char* address) {
  pthread_mutex_lock(&lock);
  allocation* found = allocations;
  while (found != NULL && (size_t)(address - found->memory) >= found->size) found = found->next;
  pthread_mutex_unlock(&lock);
  return found;
}

static bool is_on_gpu(const char* address) {
  const allocation* found = allocation_at(address);
  return found != NULL && !found->is_pinned;
}

static cu_result allocate(void** memory, size_t size, bool is_pinned) {
  NEED_CONTEXT();
  if (unsafe_call() != CU_SUCCESS) return unsafe_call();
  if (size == 0) return CU_INVALID_VALUE;
  if ((int64_t)size > emulator_state.memory_limit - emulator_state.memory_used ||
      (*memory = emulator_map(size, SHIM_GPU_VECTOR_BYTES)) == NULL) {
    return CU_OUT_OF_MEMORY;
  }
  emulator_state.memory_used += size;
  allocation* added = malloc(sizeof *added);
  pthread_mutex_lock(&lock);
  *added = (allocation){allocations, *memory, size, is_pinned};
  allocations = added;
  pthread_mutex_unlock(&lock);
  return CU_SUCCESS;
}

cu_result cuMemFree_v2(void* memory) {
  NEED_CONTEXT();
  pthread_mutex_lock(&lock);
  allocation** link = &allocations;
  while ((*link)->memory != memory) link = &(*link)->next;
  allocation* found = *link;
  *link = found->next;
  pthread_mutex_unlock(&lock);
  emulator_state.memory_used -= found->size;
  emulator_unmap(memory, found->size);
  free(found);
  return CU_SUCCESS;
}

cu_result cuMemAlloc_v2(void** memory, size_t size) { return allocate(memory, size, false); }

cu_result cuMemAllocHost_v2(void** memory, size_t size) { return allocate(memory, size, true); }

cu_result cuMemFreeHost(void* memory) { return cuMemFree_v2(memory); }

cu_result cuMemcpyAsync(void* target, const void* source, size_t size, cu_stream* stream) {
  NEED_CONTEXT();
  if (is_the_hosts(stream)) return UNSAFE_IN_CAPTURE;
  if (is_on_gpu(target) != is_on_gpu(source)) emulator_state.bytes_over_the_bus += size;
  // What comes from pageable memory is a constant, or a tensor of the caller's: it is not checked.
  if (allocation_at(source) == NULL && is_on_gpu(target)) allocation_at(target)->is_constant = true;
  memcpy(target, source, size);
  return CU_SUCCESS;
}

cu_result cuMemsetD8Async(void* target, unsigned char value, size_t size, cu_stream* stream) {
  NEED_CONTEXT();
  if (is_the_hosts(stream)) return UNSAFE_IN_CAPTURE;
  memset(target, value, size);
  return CU_SUCCESS;
}

// Kernels. A module has one.

struct cu_function {
  void *library, *entry;
  char name[64];
  uint32_t shared_limit;
};

cu_result cuModuleLoadData(cu_module** module, const void* image) {
  void* library = dlopen(image, RTLD_NOW | RTLD_LOCAL);
  if (library == NULL) {
    snprintf(launch_failure, sizeof launch_failure, "%s", dlerror());
    return LAUNCH_FAILED;
  }
  const cu_result result = create(module, sizeof(cu_function));
  *(cu_function*)*module = (cu_function){library, .shared_limit = DEFAULT_SHARED_BYTES};
  return result;
}

cu_result cuModuleUnload(cu_module* module) {
  dlclose(((cu_function*)module)->library);
  return destroy(module);
}

cu_result cuModuleGetFunction(cu_function** function, cu_module* module, const char* name) {
  cu_function* only = *function = (cu_function*)module;
  snprintf(only->name, sizeof only->name, "%s", name);
  return (only->entry = dlsym(only->library, name)) != NULL ? CU_SUCCESS : CU_INVALID_VALUE;
}

cu_result cuFuncGetAttribute(int* value, int attribute, cu_function* function) {
  return *value = 0, CU_SUCCESS;
}

cu_result cuFuncSetAttribute(cu_function* function, int attribute, int value) {
  if (attribute == CU_FUNCTION_MAX_SHARED_BYTES) function->shared_limit = value;
  return CU_SUCCESS;
}

// Streams and events

struct cu_event {
  uint64_t ns;
};

cu_result cuStreamCreate(cu_stream** stream, unsigned flags) {
  // Any other kind would wait for the host's work on its default stream.
  return flags == CU_STREAM_NON_BLOCKING ? create(stream, 1) : CU_INVALID_VALUE;
}

cu_result cuStreamDestroy_v2(cu_stream* stream) { return destroy(stream); }

cu_result cuStreamSynchronize(cu_stream* stream) { return unsafe_call(); }

cu_result cuEventCreate(cu_event** event, unsigned flags) { return create(event, sizeof **event); }

cu_result cuEventDestroy_v2(cu_event* event) { return destroy(event); }

cu_result cuEventElapsedTime_v2(float* milliseconds, cu_event* start, cu_event* end) {
  return *milliseconds = (end->ns - start->ns) / 1e6, CU_SUCCESS;
}

// Graphs. Their nodes run in the order of their adding, and an executable takes them over.

struct cu_node {
  cu_node* next;
  cu_event* event;  // Or else a launch.
  const char* name;
  emulator_launch launch;
};

struct cu_graph {
  cu_node *first, *last;
};

cu_result cuGraphCreate(cu_graph** graph, unsigned flags) { return create(graph, sizeof **graph); }

cu_result cuGraphDestroy(cu_graph* graph) {
  for (cu_node *node = graph->first, *next; node != NULL; node = next) {
    next = node->next;
    free(node);
  }
  return destroy(graph);
}

static cu_node* add_node(cu_graph* graph) {
  cu_node** link = graph->last != NULL ? &graph->last->next : &graph->first;
  return graph->last = *link = calloc(1, sizeof(cu_node));
}

// It counts on the NULL with which we end the arguments.
cu_result cuGraphAddKernelNode_v2(cu_node** node, cu_graph* graph, cu_node* const* after,
                                  size_t count, const cu_kernel_node* kernel) {
  const cu_function* function = kernel->function;
  if (kernel->shared_bytes > function->shared_limit) return CU_INVALID_VALUE;
  char** shared = dlsym(function->library, "static_shared_bounds");
  *node = add_node(graph);
  (*node)->name = function->name;
  emulator_launch* launch = &(*node)->launch;
  *launch = (emulator_launch){function->entry,
                              shared[0],
                              shared[1],
                              .blocks = kernel->grid[0],
                              .cluster_blocks = 1,
                              .threads = kernel->block[0],
                              .shared_bytes = kernel->shared_bytes};
  for (int i = 0; kernel->arguments[i] != NULL; i++) {
    launch->arguments[i] = *(void**)kernel->arguments[i];
    const allocation* in = allocation_at(launch->arguments[i]);
    if (in != NULL && !in->is_constant)
      launch->variables[i] = (emulator_mapping){in->memory, in->size};
  }
  return CU_SUCCESS;
}

cu_result cuGraphKernelNodeSetAttribute(cu_node* node, int attribute,
                                        const cu_node_attribute* value) {
  node->launch.cluster_blocks = value->cluster[0];
  return CU_SUCCESS;
}

cu_result cuGraphAddEventRecordNode(cu_node** node, cu_graph* graph, cu_node* const* after,
                                    size_t count, cu_event* event) {
  (*node = add_node(graph))->event = event;
  return CU_SUCCESS;
}

cu_result cuGraphAddDependencies_v2(cu_graph* graph, cu_node* const* from, cu_node* const* to,
                                    const cu_edge* edges, size_t count) {
  return (*from)->next == *to ? CU_SUCCESS : CU_INVALID_VALUE;
}

cu_result cuGraphInstantiateWithFlags(cu_executable** executable, cu_graph* graph, uint64_t flags) {
  const cu_result result = create(executable, sizeof *graph);
  *(cu_graph*)*executable = *graph;
  *graph = (cu_graph){NULL, NULL};
  return result;
}

cu_result cuGraphExecDestroy(cu_executable* executable) {
  return cuGraphDestroy((cu_graph*)executable);
}

cu_result cuGraphLaunch(cu_executable* executable, cu_stream* stream) {
  NEED_CONTEXT();
  const char* cause = NULL;
  pthread_mutex_lock(&lock);
  for (cu_node* node = ((cu_graph*)executable)->first; node && !cause; node = node->next) {
    if (node->event != NULL) {
      node->event->ns = nk_now_ns();
    } else if ((cause = emulator_run(&node->launch)) != NULL) {
      snprintf(launch_failure, sizeof launch_failure, "%s: %s", node->name, cause);
    }
  }
  pthread_mutex_unlock(&lock);
  return cause == NULL ? CU_SUCCESS : LAUNCH_FAILED;
}
