// The contract of a kernel, and the registry that finds one by name.
//
// A kernel computes one range of its output. It never threads, allocates or keeps state, and it
// touches no byte outside its arguments, which are aligned only to their element size. The value
// of an element does not depend on the range it was computed in, so any tiling gives the same
// bytes. Kernels round to nearest even, and must be right whether or not denormals are flushed.
#ifndef NK_KERNEL_H
#define NK_KERNEL_H

#include <stdbool.h>
#include <stddef.h>

#include "kernels_c/types.h"

// `args` holds the inputs, then the outputs. An absent optional one is NULL.
typedef nk_status (*nk_function)(const void* params, void* const* args, const nk_range* range);

typedef struct {
  const char* name;
  nk_isa isa;
  nk_function function;
  size_t params_size;
  // The register tile. Ranges are cut at multiples of it, and packed layouts follow it.
  int32_t tile_rows, tile_channels;
} nk_kernel;

// The best instruction set of this CPU, up to `limit`. Only AMX asks anything of the system.
nk_isa nk_detect_isa(nk_isa limit);

// The best kernel called `name` that needs no more than `isa`, or NULL.
const nk_kernel* nk_find_kernel(const char* name, nk_isa isa);

// Every kernel of the build, or NULL past the last.
const nk_kernel* nk_kernel_at(size_t index);

const char* nk_status_text(nk_status status);

#if defined(NK_BUILD_AMX)
#define NK_THIS_ISA NK_ISA_AMX
#elif defined(NK_BUILD_AVX512)
#define NK_THIS_ISA NK_ISA_AVX512
#elif defined(NK_BUILD_AVXVNNI)
#define NK_THIS_ISA NK_ISA_AVXVNNI
#elif defined(NK_BUILD_AVX2)
#define NK_THIS_ISA NK_ISA_AVX2
#elif defined(NK_BUILD_NEON_DOT)
#define NK_THIS_ISA NK_ISA_NEON_DOT
#elif defined(NK_BUILD_NEON)
#define NK_THIS_ISA NK_ISA_NEON
#else
#define NK_THIS_ISA NK_ISA_PORTABLE
#endif

#define NK_INLINE static inline __attribute__((always_inline))

// Defines and registers a kernel. The body that follows sees `p`, `args` and `range`:
//   NK_KERNEL(negate_f32, nk_negate_params) { ...; return NK_STATUS_OK; }
#define NK_KERNEL(name, params_type) NK_TILED_KERNEL(name, params_type, 1, 1)

#define NK_TILED_KERNEL(name, params_type, tile_rows, tile_channels)                               \
  NK_INLINE nk_status name##_body(const params_type* p, void* const* args, nk_range range);        \
  static nk_status name##_kernel(const void* params, void* const* args, const nk_range* range) {   \
    return name##_body(params, args, *range);                                                      \
  }                                                                                                \
  static const nk_kernel name##_entry = {                                                          \
      #name, NK_THIS_ISA, name##_kernel, sizeof(params_type), tile_rows, tile_channels};           \
  static const nk_kernel* const name##_slot __attribute__((used, section("nk_kernels"))) =         \
      &name##_entry;                                                                               \
  NK_INLINE nk_status name##_body(__attribute__((unused)) const params_type* p, void* const* args, \
                                  __attribute__((unused)) nk_range range)

NK_INLINE int64_t nk_min(int64_t a, int64_t b) { return a < b ? a : b; }
NK_INLINE int64_t nk_max(int64_t a, int64_t b) { return a > b ? a : b; }
NK_INLINE int64_t nk_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

#endif
