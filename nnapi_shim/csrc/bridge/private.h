// What the delegate and the pybind11 module need from inside the library. They open it by its full
// path and call `nnapi_shim_private`, so that a process holds one runtime and one thread pool.
#ifndef SHIM_PRIVATE_H
#define SHIM_PRIVATE_H

#include <android/NeuralNetworks.h>

#include "kernels_c/kernel.h"
#include "kernels_c/pool.h"
#include "nnapi_shim/csrc/base/log.h"
#include "nnapi_shim/csrc/base/settings.h"
#include "nnapi_shim/csrc/base/thread.h"
#include "nnapi_shim/csrc/bridge/client_calls.h"
#include "nnapi_shim/csrc/bridge/stored_compilation.h"
#include "nnapi_shim/csrc/cuda/gpu.h"
#include "nnapi_shim/csrc/python/entry.h"
#include "nnapi_shim/csrc/python/exit.h"
#include "nnapi_shim/csrc/python/interruption.h"
#include "nnapi_shim/csrc/python/stack.h"
#include "nnapi_shim/csrc/runtime/plan.h"

// Each is a member of shim_private under its own name and type.
#define SHIM_PRIVATE_FUNCTIONS(X)    \
  X(nk_detect_isa)                   \
  X(nk_find_kernel)                  \
  X(nk_kernel_at)                    \
  X(nk_pool_acquire)                 \
  X(nk_pool_run)                     \
  X(nk_pool_release)                 \
  X(nk_status_text)                  \
  X(shim_blob_create)                \
  X(shim_blob_borrow)                \
  X(shim_blob_data)                  \
  X(shim_blob_size)                  \
  X(shim_store_put)                  \
  X(shim_blob_digest)                \
  X(shim_blob_retain)                \
  X(shim_digest_add)                 \
  X(shim_digest_settings)            \
  X(shim_store_open)                 \
  X(shim_store_open_in_memory)       \
  X(shim_store_close)                \
  X(shim_store_find)                 \
  X(shim_store_is_spoilt)            \
  X(shim_store_add)                  \
  X(shim_compilation_store)          \
  X(shim_compilation_restore)        \
  X(ANeuralNetworksCompilation_free) \
  X(shim_lock)                       \
  X(shim_unlock)                     \
  X(shim_blob_release)               \
  X(shim_workspaces_create)          \
  X(shim_workspaces_free)            \
  X(shim_plan_load)                  \
  X(shim_plan_upload)                \
  X(shim_gpu_open)                   \
  X(shim_plan_is_retained)           \
  X(shim_plan_watch)                 \
  X(shim_plan_is_spoilt)             \
  X(shim_plan_release)               \
  X(shim_plan_run)                   \
  X(shim_setting_threads)            \
  X(shim_setting_isa)                \
  X(shim_setting_log)                \
  X(shim_setting_drivers)            \
  X(shim_setting_lenient)            \
  X(shim_python_enter)               \
  X(shim_python_enter_if_running)    \
  X(shim_keep_interruption)          \
  X(shim_python_leave)               \
  X(shim_with_deep_stack)            \
  X(shim_begin_exit_delay)           \
  X(shim_end_exit_delay)             \
  X(shim_expect_destructors)         \
  X(shim_watch_exit)                 \
  X(shim_log)

#ifdef __cplusplus
#define SHIM_PRIVATE_MEMBER(function) decltype(::function)* function;
#else
#define SHIM_PRIVATE_MEMBER(function) __typeof__(function)* function;
#endif

typedef struct shim_private {
  shim_client_calls client;
  SHIM_PRIVATE_FUNCTIONS(SHIM_PRIVATE_MEMBER)
} shim_private;

#endif
