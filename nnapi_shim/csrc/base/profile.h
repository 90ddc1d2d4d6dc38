// What a profile measures, on the CPU and on the GPU. Read by cffi.
#ifndef SHIM_PROFILE_H
#define SHIM_PROFILE_H

#include <stdint.h>

// What a computation needs by its definition, however the kernels go about it.
typedef struct {
  uint64_t float_macs, integer_macs;  // Multiply-accumulates.
  uint64_t bytes;                     // Each operand and result once.
} shim_work;

// One section of a plan in one run. The times are CLOCK_MONOTONIC's.
typedef struct {
  const uint32_t* operations;  // The numbers of those that it computes.
  uint32_t operation_count;
  const char* kernels;
  shim_work work;
  uint64_t start_ns, end_ns;
} shim_section_time;

// Called after a successful run, on its thread. The sections last until it returns. A run that
// Python steers is one section, whose `operations` is NULL.
typedef void (*shim_observer)(const shim_section_time* sections, uint32_t count);

typedef enum {
  SHIM_RESOURCE_FLOAT_MACS,
  SHIM_RESOURCE_INTEGER_MACS,
  SHIM_RESOURCE_BYTES,
} shim_resource;

#endif
