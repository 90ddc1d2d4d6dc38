#include "nnapi_shim/csrc/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "kernels_c/kernel.h"
#include "nnapi_shim/csrc/cuda/program_format.h"

enum { OLDEST_DRIVER = 13000, OLDEST_CAPABILITY = 75 };  // What NVRTC 13 compiles for.

// Our own results, beside the driver's.
enum { NO_DRIVER = -1, OLD_DRIVER = -2, OLD_GPU = -3, FORKED = -4 };

shim_cuda_functions cu;
shim_gpu shim_the_gpu;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static cu_context* _Atomic context;
static atomic_bool was_asked_for, is_forked;
static _Thread_local int other_capture_mode;  // The host's, while this thread has entered.

void shim_gpu_lock(void) { pthread_mutex_lock(&lock); }

void shim_gpu_unlock(void) { pthread_mutex_unlock(&lock); }

// The driver's threads and mappings do not reach a child, where any call into it may hang.
static void note_fork(void) { is_forked = was_asked_for; }

__attribute__((constructor)) static void register_fork_handler(void) {
  pthread_atfork(NULL, NULL, note_fork);
}

static cu_result load_functions(void) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == NULL) return NO_DRIVER;
#define LOAD(name, ...) \
  if ((*(void**)& cu.name = dlsym(library, #name)) == NULL) return OLD_DRIVER;
  CU_FUNCTIONS(LOAD)
  int version;
  CU_TRY(cu.cuDriverGetVersion(&version));
  return version < OLDEST_DRIVER ? OLD_DRIVER : CU_SUCCESS;
}

static cu_result describe(int device, shim_gpu* gpu) {
  int major, minor;
  CU_TRY(cu.cuDeviceGetAttribute(&major, CU_DEVICE_MAJOR, device));
  CU_TRY(cu.cuDeviceGetAttribute(&minor, CU_DEVICE_MINOR, device));
  CU_TRY(cu.cuDeviceGetAttribute(&gpu->multiprocessors, CU_DEVICE_MULTIPROCESSORS, device));
  CU_TRY(cu.cuDeviceGetAttribute(&gpu->shared_bytes, CU_DEVICE_MAX_SHARED_BYTES, device));
  CU_TRY(cu.cuDeviceGetAttribute(&gpu->reserved_shared_bytes, CU_DEVICE_RESERVED_SHARED_BYTES,
                                 device));
  CU_TRY(cu.cuDeviceGetAttribute(&gpu->resident_threads, CU_DEVICE_RESIDENT_THREADS, device));
  CU_TRY(cu.cuDeviceGetAttribute(&gpu->resident_blocks, CU_DEVICE_RESIDENT_BLOCKS, device));
  gpu->capability = 10 * major + minor;
  return gpu->capability < OLDEST_CAPABILITY ? OLD_GPU : CU_SUCCESS;
}

// The primary context is the one that the host's other libraries use, so it costs no more memory.
static cu_result connect_to_gpu(void) {
  CU_TRY(load_functions());
  CU_TRY(cu.cuInit(0));
  int device;
  CU_TRY(cu.cuDeviceGet(&device, 0));
  CU_TRY(describe(device, &shim_the_gpu));
  cu_context* primary;
  CU_TRY(cu.cuDevicePrimaryCtxRetain(&primary, device));
  context = primary;
  return CU_SUCCESS;
}

cu_result shim_gpu_enter(void) {
  if (is_forked) return FORKED;
  if (context == NULL) {
    was_asked_for = true;
    shim_gpu_lock();
    const cu_result result = context == NULL ? connect_to_gpu() : CU_SUCCESS;
    shim_gpu_unlock();
    CU_TRY(result);
  }
  CU_TRY(cu.cuCtxPushCurrent_v2(context));
  // In the default mode, our allocations and waits would fail while any thread of the host captures
  // a stream, and would spoil its capture.
  other_capture_mode = CU_CAPTURE_RELAXED;
  cu.cuThreadExchangeStreamCaptureMode(&other_capture_mode);
  return CU_SUCCESS;
}

void shim_gpu_leave(void) {
  cu.cuThreadExchangeStreamCaptureMode(&other_capture_mode);
  cu_context* ours;
  cu.cuCtxPopCurrent_v2(&ours);
}

shim_run_result shim_gpu_open(shim_gpu* gpu) {
  const cu_result result = shim_gpu_enter();
  if (result == CU_SUCCESS) {
    *gpu = shim_the_gpu;
    shim_gpu_leave();
  }
  return shim_gpu_result(result);
}

cu_result shim_gpu_allocate(void** memory, size_t size) {
  const size_t vectors = nk_max(nk_ceil_div(size, SHIM_GPU_VECTOR_BYTES), 1);
  return cu.cuMemAlloc_v2(memory, vectors * SHIM_GPU_VECTOR_BYTES);
}

// The default streams are the host's: it may be capturing one, or have long work queued there.
static cu_result shared_stream(cu_stream** found) {
  static cu_stream* stream;
  if (stream == NULL) {
    CU_TRY(cu.cuStreamCreate(found, CU_STREAM_NON_BLOCKING));
    stream = *found;
  }
  *found = stream;
  return CU_SUCCESS;
}

cu_result shim_gpu_copy(void* target, const void* source, size_t size) {
  cu_stream* stream;
  CU_TRY(shared_stream(&stream));
  CU_TRY(cu.cuMemcpyAsync(target, source, size, stream));
  return cu.cuStreamSynchronize(stream);
}

cu_result shim_gpu_clear(void* target, size_t size) {
  cu_stream* stream;
  CU_TRY(shared_stream(&stream));
  CU_TRY(cu.cuMemsetD8Async(target, 0, size, stream));
  return cu.cuStreamSynchronize(stream);
}

static const char* cause_of(cu_result result) {
  switch (result) {
    case NO_DRIVER:
      return "NVIDIA's driver is not installed: libcuda.so.1 cannot be loaded";
    case OLD_DRIVER:
      return "NVIDIA's driver is too old: it must be release 580 or later, for CUDA 13";
    case OLD_GPU:
      return "the GPU is too old: it must have compute capability 7.5 or higher";
    case FORKED:
      return "CUDA cannot be used in a process that was forked after it started; spawn instead";
  }
  const char* text = NULL;
  cu.cuGetErrorString(result, &text);
  return text != NULL ? text : "an unknown error of NVIDIA's driver";
}

shim_run_result shim_gpu_result(cu_result result) {
  if (result == CU_SUCCESS) return (shim_run_result){.status = SHIM_RUN_OK};
  const shim_run_status status =
      result == CU_OUT_OF_MEMORY ? SHIM_RUN_OUT_OF_MEMORY : SHIM_RUN_FAILED;
  return (shim_run_result){status, "shim-cuda", cause_of(result)};
}
