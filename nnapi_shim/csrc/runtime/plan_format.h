// A plan as data: one immutable, pointer-free image that can be cached and shared by threads.
// Python writes it and interpreter.c runs it. Read by cffi.
#ifndef SHIM_PLAN_FORMAT_H
#define SHIM_PLAN_FORMAT_H

#include <stdint.h>

#include "kernels_c/types.h"
#include "nnapi_shim/csrc/base/profile.h"
#include "nnapi_shim/csrc/base/ref.h"

typedef struct {
  uint32_t kernel;  // Index among the kernel names.
  uint32_t params;  // Offset within the parameters.
  uint32_t first_ref, ref_count;
  nk_range range;
} shim_call;

// Calls that one thread makes in order. The tiles of a step are independent.
typedef struct {
  uint32_t first_call, call_count;
} shim_tile;

// A step is followed by the `body` steps and then the `other` steps nested in it.
typedef enum {
  SHIM_STEP_TILES,   // Runs `count` tiles from `first`.
  SHIM_STEP_REPEAT,  // Runs `body` `count` times.
  SHIM_STEP_IF,      // Runs `body` if the byte at reference `first` is set, else `other`.
  SHIM_STEP_WHILE,   // Runs `body`; while that leaves the byte set, runs `other` and starts over.
  // Runs the image of cuda/program_format.h at offset `count` within the parameters. The host's
  // ends of its transfers are the references from `first`.
  SHIM_STEP_GPU,
} shim_step_kind;

typedef struct {
  uint32_t kind;
  uint32_t label;  // Offset within the text: the operations that the step came from.
  uint32_t first, count;
  uint32_t body, other;
} shim_step;

// The steps that compute one canonical node. Only a profile reads it. A GPU step that is a section
// by itself stands for its uploads, and is followed by empty ones for its nodes and its downloads.
typedef struct {
  uint32_t operations, operation_count;  // Their numbers, as uint32_t within the parameters.
  uint32_t kernels;                      // Offset within the text. Spaces part their names.
  uint32_t step_count;  // Nested steps included. A section starts where the last one ended.
  shim_work work;
} shim_section;

typedef struct {
  uint32_t isa, threads, flushes_denormals;
  uint32_t kernel_count, step_count, section_count, gpu_port_count;
  uint64_t arena_size, scratch_size;
  // Offsets of the tables within the image. A kernel name is a uint32_t offset within the text.
  // A GPU port is the shim_ref of an input or an output that only GPU steps touch.
  uint64_t kernel_names, gpu_ports, sections, steps, tiles, calls, refs, params, text;
} shim_plan_header;

#endif
