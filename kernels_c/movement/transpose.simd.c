// Transposes matrices of any element size, in blocks that fit in vector registers.
#include "kernels_c/movement/runs.h"
#include "kernels_c/movement/walk.h"
#include "kernels_c/simd/shuffles.h"

// The byte at which the i-th vector of a matrix lies. Rows shorter than a vector are contiguous.
NK_INLINE int64_t vector_at(int i, int row_bytes, int64_t stride) {
  const int in_row = row_bytes / (int)sizeof(v16);
  return in_row == 0 ? i * 16 : i / in_row * stride + i % in_row * 16;
}

// Makes a block of the strip's output, from its `row` and `channel` on.
NK_INLINE void transpose_block(strip s, nk_axis across, int64_t row, int64_t channel, int rows,
                               int channels, int size) {
  const char* from = s.input + channel * across.input_stride + row * size;
  char* to = s.output + row * s.output_stride + channel * size;
  v16 v[16];
  const int count = rows * channels * size / (int)sizeof *v;
  NK_UNROLL for (int i = 0; i < count; i++) {
    memcpy(&v[i], from + vector_at(i, rows * size, across.input_stride), sizeof *v);
  }
  transpose_vectors(v, channels, rows, size);
  NK_UNROLL for (int i = 0; i < count; i++) {
    memcpy(to + vector_at(i, channels * size, s.output_stride), &v[i], sizeof *v);
  }
}

// Between a few planes and pixels of as many elements, as from NCHW to NHWC and back.
NK_INLINE bool try_planes(strip s, nk_axis channels, int planes, int size) {
  const int block = 32 / size;
  if (planes * size >= 16) return false;
  if (channels.size == planes && s.output_stride == planes * size && s.rows >= block) {
    for (int64_t i = 0; i < s.rows; i += block) {
      transpose_block(s, channels, nk_min(i, s.rows - block), 0, block, planes, size);
    }
    return true;
  }
  if (s.rows == planes && channels.input_stride == planes * size && channels.size >= block) {
    for (int64_t i = 0; i < channels.size; i += block) {
      transpose_block(s, channels, 0, nk_min(i, channels.size - block), planes, block, size);
    }
    return true;
  }
  return false;
}

// Any other matrix too narrow for square blocks goes element by element along its longer side, in
// chunks short enough to stay in the cache until their last pass.
NK_INLINE void transpose_narrow(strip s, nk_axis channels, int size) {
  enum { CHUNK = 256 };
  const nk_axis rows = {s.rows, s.input_stride, s.output_stride};
  const nk_axis along = rows.size > channels.size ? rows : channels;
  const nk_axis across = rows.size > channels.size ? channels : rows;
  for (int64_t i = 0; i < along.size; i += CHUNK) {
    for (int64_t j = 0; j < across.size; j++) {
      const char* from = s.input + i * along.input_stride + j * across.input_stride;
      char* to = s.output + i * along.output_stride + j * across.output_stride;
      _Pragma("GCC unroll 4") for (int64_t k = nk_min(along.size - i, CHUNK); k > 0; k--) {
        memcpy(to, from, size);
        from += along.input_stride;
        to += along.output_stride;
      }
    }
  }
}

// Square blocks go in groups that are whole cache lines on both sides. The last ones overlap.
NK_INLINE void transpose_strip(strip s, nk_axis channels, int size) {
  const int n = 16 / size, group = 64 / size;
  if (s.rows < n || channels.size < n) {
    if (!try_planes(s, channels, 2, size) && !try_planes(s, channels, 3, size) &&
        !try_planes(s, channels, 4, size)) {
      transpose_narrow(s, channels, size);
    }
    return;
  }
  for (int64_t top = 0; top < s.rows; top += group) {
    for (int64_t left = 0; left < channels.size; left += group) {
      for (int64_t i = top; i < nk_min(top + group, s.rows); i += n) {
        for (int64_t j = left; j < nk_min(left + group, channels.size); j += n) {
          transpose_block(s, channels, nk_min(i, s.rows - n), nk_min(j, channels.size - n), n, n,
                          size);
        }
      }
    }
  }
}

NK_TILED_KERNEL(transpose_strided, nk_strided_params, 16, 64) {
  const int size = p->element_size;
  const nk_axis channels = {range.channel_end - range.channel_begin, p->channel_stride, size};
  walk w;
  begin_walk(&w, p, args, range);
  for (strip s; next_strip(&w, &s);) NK_WITH_ELEMENT_SIZE(size, transpose_strip, s, channels);
  return NK_STATUS_OK;
}
