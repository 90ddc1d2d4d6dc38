// The calls between the C API and its Python side, nnapi_shim.abi. Read by cffi.
#ifndef SHIM_BACKEND_TABLE_H
#define SHIM_BACKEND_TABLE_H

#include "nnapi_shim/csrc/bridge/client_calls.h"

// When a constant's bytes are taken out of the caller's memory.
typedef enum { SHIM_COPYING_NOW, SHIM_COPYING_AT_FINISH, SHIM_COPYING_NEVER } shim_copying;

#define SHIM_MAX_DEVICES 32
#define SHIM_DEVICE_TEXT_BYTES 256

// Android still takes these deprecated codes in a model, and finds no device for them.
#define SHIM_OEM_SCALAR 10000
#define SHIM_TENSOR_OEM_BYTE 10001
#define SHIM_OEM_OPERATION 10000

typedef struct {
  char name[SHIM_DEVICE_TEXT_BYTES];
  char version[SHIM_DEVICE_TEXT_BYTES];  // Of a vendor's device.
  int32_t type;
  int64_t feature_level;
  bool is_ours;
} shim_device_info;

// An input or an output of a model.
typedef struct {
  int32_t code;
  uint32_t element_size;
  int64_t encoding;  // Equal for two ports whose code, scales and zero point are equal.
  shim_shape shape;  // As declared: a size of 0 is unknown.
} shim_port;

// An input of an execution. `data` is NULL if it is omitted.
typedef struct {
  shim_shape shape;
  const void* data;
  size_t size;
} shim_value;

typedef struct {
  uint32_t devices;                // A bit for each index that is named; 0 for any device.
  const char* default_device;      // To put first if none is named, or NULL. Lasts for the call.
  char* placement;                 // The text of SHIM_ATTRIBUTE_PLACEMENT, or NULL.
  const shim_shape* usual_shapes;  // See `expect_shapes` in client_calls.h. May be NULL.
  uint32_t threads;
  bool flushes_denormals;
  char* cache_folder;  // NULL for no caching.
  uint8_t cache_token[32];
} shim_compile_options;

// Python knows a model or a compilation by the address of its handle. C has checked the pointers
// and the order of calls. Each function returns a ResultCode, and has refused unless that is 0.
typedef struct {
  // Filled by C.
  void (*refuse)(const char* cause);
  int (*blame_memory)(int otherwise);  // See shortage.h.
  void (*explain)(const char* cause);  // Sets the last refusal, but logs nothing.
  void (*retain_plan)(void* plan, void** holder);
  int (*deliver_output)(void* execution, uint32_t index, const shim_shape* shape, const void* data);

  // Filled by Python.
  int (*list_devices)(shim_device_info* devices, uint32_t* count);
  int (*find_device)(const char* name);
  int (*forget)(const void* handle);

  int (*create_model)(const void* model);
  int (*add_operand)(const void* model, const ANeuralNetworksOperandType* type);
  int (*set_value)(const void* model, int32_t index, const void* data, size_t size,
                   shim_copying copying);
  int (*set_subgraph)(const void* model, int32_t index, const void* value);
  int (*set_channel_scales)(const void* model, int32_t index, uint32_t axis, uint32_t count,
                            const float* scales);
  int (*set_extension_data)(const void* model, int32_t index, const void* data, size_t size);
  int (*add_operation)(const void* model, int32_t code, uint32_t input_count,
                       const uint32_t* inputs, uint32_t output_count, const uint32_t* outputs,
                       int32_t source_node);
  int (*is_standard)(const void* model, int32_t code, uint32_t input_count, const uint32_t* inputs,
                     uint32_t output_count, const uint32_t* outputs, bool* answer);
  int (*identify)(const void* model, uint32_t input_count, const uint32_t* inputs,
                  uint32_t output_count, const uint32_t* outputs);
  int (*relax)(const void* model, bool allow);
  // Describes the inputs, and after them the outputs.
  int (*finish_model)(const void* model, shim_port* ports);
  int (*supported_operations)(const void* model, uint32_t devices, bool* supported);
  int (*infer_shapes)(const void* model, uint32_t input_count, const shim_operand_shape* inputs,
                      uint32_t wanted_count, shim_operand_shape* wanted);

  // Marks the inputs whose values a plan depends on.
  int (*compile)(const void* compilation, const void* model, const shim_compile_options* options,
                 bool* is_key_input);
  int (*describe)(const void* compilation, const shim_shape* inputs, shim_receiver receive);
  // Gives a retained shim_plan and the shapes of its outputs, or NULL if these inputs need `run`.
  int (*plan)(const void* compilation, const shim_value* inputs, void** plan, shim_shape* outputs);
  // Computes in Python and calls deliver_output for each output.
  int (*run)(const void* compilation, const shim_value* inputs, uint64_t deadline_ns,
             uint64_t loop_timeout_ns, void* execution);
} shim_backend_table;

#endif
