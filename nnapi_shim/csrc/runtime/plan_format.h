// A plan as data: one immutable, pointer-free image that can be cached and shared by threads.
// Python writes it and interpreter.c runs it. Read by cffi.
#ifndef SHIM_PLAN_FORMAT_H
#define SHIM_PLAN_FORMAT_H

#include <stdint.h>

#include "kernels_c/types.h"
#include "nnapi_shim/csrc/base/profile.h"
#include "nnapi_shim/csrc/base/ref.h"

// A thread keeps a tile's integers in slots. Instructions set those after these.
typedef enum {
  SHIM_SLOT_TILE,       // Counts the tiles of the step.
  SHIM_SLOT_ITERATION,  // Counts the iterations of the innermost REPEAT.
} shim_slot;

// The integer `offset + stride * slots[slot]`.
typedef struct {
  int64_t offset, stride;
  uint32_t slot;
} shim_index;

// Below, `a` and `b` are an instruction's first two operands.
typedef enum {
  SHIM_OPCODE_CALL,    // Calls kernel `target`. The operands are its nk_range.
  SHIM_OPCODE_FOR,     // Runs the next `body` instructions with slot `target` going from a up to b.
  SHIM_OPCODE_IF,      // Skips the next `body` instructions unless a is positive.
  SHIM_OPCODE_EXTENT,  // Sets slot `target` to extent number a.
  // These set slot `target` to a function of a and b.
  SHIM_OPCODE_ADD,
  SHIM_OPCODE_MULTIPLY,
  SHIM_OPCODE_DIVIDE,  // By a positive b, rounding down.
  SHIM_OPCODE_MIN,
} shim_opcode;

// All tiles of a step run the same instructions, which find a tile's place in the step's grid from
// its number. So a plan does not grow with the number of tiles or bands.
typedef struct {
  uint32_t opcode, target, body;
  uint32_t params;  // Of a call: an offset within the parameters.
  uint32_t first_ref, ref_count;
  shim_index operands[4];
} shim_instruction;

// A step is followed by the `body` steps and then the `other` steps nested in it.
typedef enum {
  SHIM_STEP_TILES,   // Runs `count` independent tiles, of `length` instructions from `first`.
  SHIM_STEP_COPY,    // Likewise, unless its last instruction's two arguments are one address.
  SHIM_STEP_REPEAT,  // Runs `body` `count` times; or, if it has instructions, as many as the
                     // last of those has as its a.
  SHIM_STEP_IF,      // Runs `body` if the byte at reference `first` is set, else `other`.
  // Runs `body`; while that leaves the byte set, runs `other` and starts over. The loop timeout
  // applies if `count` is 1.
  SHIM_STEP_WHILE,
  // Runs the image of cuda/program_format.h at offset `count` within the parameters. The host's
  // ends of its transfers are the references from `first`.
  SHIM_STEP_GPU,
} shim_step_kind;

typedef struct {
  uint32_t kind;
  uint32_t label;  // Offset within the text: the operations that the step came from.
  uint32_t first, length;
  uint32_t body, other;
  int64_t count;
} shim_step;

// The steps that compute one canonical node. Only a profile reads it. A GPU step that is a section
// by itself stands for its uploads, and is followed by empty ones for its nodes and its downloads.
typedef struct {
  uint32_t operations, operation_count;  // Their numbers, as uint32_t within the parameters.
  uint32_t kernels;                      // Offset within the text. Spaces part their names.
  uint32_t step_count;  // Nested steps included. A section starts where the last one ended.
  shim_work work;
} shim_section;

// An output that begins as a COPY of an input which nothing reads afterwards. A run that is given
// one buffer for both updates it in place.
typedef struct {
  uint32_t input, output;
} shim_tie;

// A plan for bounds is laid out for the largest shapes that it serves. The sizes that vary are its
// extents, which clip the ranges of its calls.
#define SHIM_MAX_EXTENTS 64

typedef struct {
  uint32_t port, axis;  // The port is the number of an input or of an output.
} shim_axis;

// `(n + offset) / divisor`, where n is the size of an input's axis. With a divisor of 0 it is a
// count that a step writes, and `offset` is its bound.
typedef struct {
  shim_axis source;
  int64_t offset, divisor;
} shim_extent;

// The sizes that an axis may have. They come in the order of their ports and axes.
typedef struct {
  shim_axis axis, equals;  // The second is the same axis, or an earlier one,
  int32_t offset;          // which is shorter by this much.
  uint32_t low, high, step;
} shim_open_input;

// An axis has `scale` times an extent as its size. With a scale of 0, it has the size so far times
// the extent.
typedef struct {
  shim_axis axis;
  uint32_t scale, extent;
} shim_open_output;

typedef struct {
  uint32_t isa, threads, flushes_denormals;
  uint32_t kernel_count, step_count, section_count, gpu_port_count, tie_count;
  uint32_t extent_count, open_input_count, open_output_count;
  uint64_t arena_size;
  uint64_t scratch_size, slots_offset;  // Each thread's scratch ends in its slots.
  // Offsets of the tables within the image. A kernel name is a uint32_t offset within the text.
  // The GPU ports are an int32_t for input 0, output 0, input 1 and so on. It is 0 unless GPU steps
  // alone touch the port, and positive if that is one step, which runs once: its number, from 1.
  uint64_t kernel_names, gpu_ports, ties, sections, steps, instructions, refs, params, text;
  uint64_t extents, open_inputs, open_outputs;
} shim_plan_header;

#endif
