// Widens weights that are packed for a few rows into the panels that a GEMM reads.
//
// A few panels at a time go into scratch, where all the rows of a band use them. So weights stay at
// their stored size in memory, and need no microkernel of their own.
#include "kernels_c/gemm/formats.h"
#include "kernels_c/gemm/panels.h"
#include "kernels_c/simd/half.h"

// Writes each lane's four weights as the next one or two lines, and returns the line after.
NK_INLINE int32_t* write_lines(int32_t* line, int64_t width, vi stored, const int8_t offset) {
  typedef int8_t bytes __attribute__((vector_size(sizeof(vi))));
  const vi weights = (vi)((bytes)stored - offset);
  if (NK_DOT_DEPTH == 4) {
    vi_store(line, weights);
    return line + width;
  }
  const nk_wrapping even = (nk_wrapping)vi_even_bytes(weights);
  const nk_wrapping odd = (nk_wrapping)vi_odd_bytes(weights);
  vi_store(line, (vi)((even & 0xFFFF) | odd << 16));
  vi_store(line + width, (vi)(even >> 16 | (odd & 0xFFFF0000)));
  return line + 2 * width;
}

NK_INLINE nk_status unpack_integers(const nk_unpack_params* p, void* const* args, nk_range range,
                                    const int bits) {
  const int64_t outputs = nk_whole_vectors(p->outputs);
  for (int64_t index = range.channel_begin; index < range.channel_end; index++) {
    const int64_t first = index * p->nr, width = nk_min(outputs - first, p->nr);
    const int64_t source = first - first % NK_GEMV_NR;  // The packed panel that holds this one.
    const int64_t source_width = nk_min(outputs - source, NK_GEMV_NR);
    const int32_t* from = (const int32_t*)args[0] + source * p->packed_size / 4 + (first - source);
    int32_t* to = (int32_t*)args[1] + first * p->output_size / 4;
    memcpy(to, from, (size_t)width * sizeof *to);  // The biases.
    to += width;
    for (int64_t left = p->packed_size / 4 - 1; left > 0; left--) {
      from += source_width;
      for (int64_t i = 0; i < width; i += NK_LANES) {
        const vi x = vi_load(from + i);
        int32_t* line = to + i;
        NK_UNROLL for (int shift = 0; shift < 8; shift += bits) {
          const vi stored = x >> shift & ((1 << bits) - 1) * 0x01010101;
          line = write_lines(line, width, stored, (int8_t)(1 << (bits - 1)));
        }
      }
      to += width * (32 / bits / NK_DOT_DEPTH);
    }
  }
  return NK_STATUS_OK;
}

NK_KERNEL(unpack_i4, nk_unpack_params) { return unpack_integers(p, args, range, 4); }
NK_KERNEL(unpack_i2, nk_unpack_params) { return unpack_integers(p, args, range, 2); }

// The panels keep their width. Int8 weights are multiplied by their scales.
NK_INLINE void unpack_floats(const nk_unpack_params* p, const char* from, float* to, int64_t width,
                             const int bits) {
  memcpy(to, from, (size_t)width * sizeof *to);  // The biases.
  const float* scales = (const float*)from + width;
  from = (const char*)(bits == 8 ? scales + width : scales);
  for (int64_t left = p->output_size / 4 - 1; left > 0; left--, from += width * bits / 8) {
    to += width;
    __builtin_prefetch(from + 1024);
    for (int64_t i = 0; i < width; i += NK_LANES) {
      vf_store(to + i, bits == 8
                           ? vf_from_vi(vi_load_i8((const int8_t*)from + i)) * vf_load(scales + i)
                           : vf_load_halves((const uint16_t*)from + i));
    }
  }
}

#define UNPACKING(name, bits)                                                           \
  NK_KERNEL(name, nk_unpack_params) {                                                   \
    for (int64_t index = range.channel_begin; index < range.channel_end; index++) {     \
      const int64_t first = index * NK_NR, left = nk_whole_vectors(p->outputs) - first; \
      const char* from = (const char*)args[0] + first * p->packed_size;                 \
      float* to = (float*)args[1] + first * p->output_size / 4;                         \
      left < NK_NR ? unpack_floats(p, from, to, left, bits)                             \
                   : unpack_floats(p, from, to, NK_NR, bits);                           \
    }                                                                                   \
    return NK_STATUS_OK;                                                                \
  }

UNPACKING(unpack_f32_i8, 8)
UNPACKING(unpack_f32_f16, 16)
