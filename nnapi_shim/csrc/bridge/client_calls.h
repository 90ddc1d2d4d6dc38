// What our own clients ask of the library beyond NNAPI. Read by cffi.
#ifndef SHIM_CLIENT_CALLS_H
#define SHIM_CLIENT_CALLS_H

#include <android/NeuralNetworksTypes.h>

#include "nnapi_shim/csrc/base/model_limits.h"
#include "nnapi_shim/csrc/base/profile.h"

// A rank of -1 means that the shape is not known. A size of 0 means an empty tensor.
typedef struct {
  int32_t rank;
  uint32_t sizes[SHIM_MAX_RANK];
} shim_shape;

// Room for the bytes of a list of sizes.
typedef int64_t shim_small_value[SHIM_MAX_RANK];

typedef struct {
  uint32_t operand;
  shim_shape shape;
  uint32_t value_bytes;  // 0 unless it holds a few integers that are known before a run.
  shim_small_value value;
} shim_operand_shape;

// Is handed a text that lasts until it returns.
typedef void (*shim_receiver)(const char* text);

typedef struct {
  // Why this thread's latest failed call failed; "" if none has. The next failure overwrites it.
  // getSupportedOperationsForDevices leaves its reason for the first unsupported operation here.
  const char* (*last_refusal)(void);

  // Keeps this thread's refusals out of the log, or lets them in. Returns the previous setting.
  bool (*mute_refusals)(bool muted);

  // Promises that the buffers given to Model_setOperandValue from now on outlive the model, as the
  // specification asks, which spares Model_finish a copy of them.
  void (*lend_values)(ANeuralNetworksModel* model);

  // Messages call the operations that are added from now on by this number of the caller's own:
  // "ADD (node 7)" in place of "ADD (operation 12)".
  void (*begin_node)(ANeuralNetworksModel* model, int32_t node);

  // Takes shapes for inputs and gives those of any `wanted` operands, unknown where data decides.
  // A finished model starts afresh. An open one goes on from the last call, so a front end learns
  // each shape, or that the operation which it has just added fails, as it builds. Returns a
  // ResultCode, and refuses for the first operation that fails.
  int (*infer_shapes)(const ANeuralNetworksModel* model, uint32_t input_count,
                      const shim_operand_shape* inputs, uint32_t wanted_count,
                      shim_operand_shape* wanted);

  // Gives a shape for each input of a finished model, before it is compiled. A size other than 0 is
  // expected to stay, and so has a plan to itself even where the model leaves it open. Returns a
  // ResultCode.
  int (*expect_shapes)(ANeuralNetworksModel* model, const shim_shape* inputs);

  // Whether an operation, which is yet to be added, is within the limits of its standard form at
  // the shapes that `infer_shapes` has found. Only that form can reach a driver.
  int (*is_standard)(const ANeuralNetworksModel* model, int32_t code, uint32_t input_count,
                     const uint32_t* inputs, uint32_t output_count, const uint32_t* outputs,
                     bool* answer);

  // Makes a finished compilation's plan for these input shapes now, so that no execution has to.
  // Does nothing if the plan also depends on the values of inputs. Returns a ResultCode.
  int (*plan_ahead)(ANeuralNetworksCompilation* compilation, const shim_shape* inputs);

  // Gives the outputs' shapes, if the compilation has a plan that runs inputs of these shapes. It
  // never enters Python.
  bool (*planned_shapes)(ANeuralNetworksCompilation* compilation, const shim_shape* inputs,
                         shim_shape* outputs);

  // Gives each the memory that the other's runs have used. Neither may be running.
  void (*swap_workspaces)(ANeuralNetworksCompilation* a, ANeuralNetworksCompilation* b);

  // Gives, as JSON, the graphs, devices and algorithms of the plan for these input shapes: see
  // tflite/plugin/description.py. It is null if they decide no single plan. Returns a ResultCode.
  int (*describe)(ANeuralNetworksCompilation* compilation, const shim_shape* inputs,
                  shim_receiver receive);

  // Refuses with the reason, such as a missing driver, unless a device of this name is listed.
  int (*find_device)(const char* name);

  // Has the interpreters that this thread makes compile for themselves, or no longer, whatever is
  // cached. Returns the previous setting.
  bool (*ignore_stores)(bool ignores);

  // NNAPI_SHIM_CACHE_DIR, NNAPI_SHIM_DEVICE and NNAPI_SHIM_SCHEDULE, or NULL.
  const char* (*setting_cache_dir)(void);
  const char* (*setting_device)(void);
  const char* (*setting_schedule)(void);

  // Profiles the compilation's runs from now on, or no more if `observer` is NULL. None may be
  // under way.
  void (*observe)(ANeuralNetworksCompilation* compilation, shim_observer observer);

  // Measures how much of a resource this core gets through in a second, at best. Bytes are read
  // over and over from a buffer of `working_set` bytes. Returns 0 if memory runs out.
  double (*peak_rate)(shim_resource resource, size_t working_set);

  // Whether this is the thread of an asynchronous execution. It must not wait for any event.
  bool (*is_in_background)(void);

  // A caller that holds the GIL keeps it while this execution computes synchronously on a plan.
  void (*keep_gil)(ANeuralNetworksExecution* execution);

  // A tensor of zeros that follows its users between the host and the GPU. It has no roles, and a
  // failed run leaves it readable. It is bound whole, as a file is, and by one execution at a time.
  // Returns a ResultCode.
  int (*create_state)(size_t size, ANeuralNetworksMemory** memory);
  void (*clear_state)(ANeuralNetworksMemory* memory);  // To zeros again.

  // Starts CUDA, and leaves any failure for the first compilation to report.
  void (*start_gpu)(void);
} shim_client_calls;

// The table of private.h. It begins with a shim_client_calls, which is all that Python sees of it.
const struct shim_private* nnapi_shim_private(void);

#endif
