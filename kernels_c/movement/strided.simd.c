#include "kernels_c/movement/params.h"
#include "kernels_c/movement/runs.h"

// Rows that follow each other along the last axis.
typedef struct {
  const char* input;
  char* output;
  int64_t rows, input_stride, output_stride;
} strip;

// Steps through a range's rows, a strip at a time.
typedef struct {
  const nk_strided_params* p;
  const char* input;
  char* output;
  int64_t rows_left;
  int64_t index[sizeof((nk_strided_params*)0)->axes / sizeof(nk_axis)];
} walk;

NK_INLINE void advance(walk* w, int axis, int64_t steps) {
  w->index[axis] += steps;
  w->input += steps * w->p->axes[axis].input_stride;
  w->output += steps * w->p->axes[axis].output_stride;
}

NK_INLINE int64_t start_of(const int64_t* start) { return start == NULL ? 0 : *start; }

static walk begin_walk(const nk_strided_params* p, void* const* args, nk_range range) {
  const int64_t size = p->element_size;
  walk w = {
      .p = p,
      .input = (char*)args[0] + start_of(args[1]) * size + range.channel_begin * p->channel_stride,
      .output = (char*)args[3] + (start_of(args[2]) + range.channel_begin) * size,
      .rows_left = range.row_end - range.row_begin,
  };
  for (int64_t axis = p->rank - 1, row = range.row_begin; row > 0; axis--) {
    advance(&w, (int)axis, row % p->axes[axis].size);
    row /= p->axes[axis].size;
  }
  return w;
}

NK_INLINE bool next_strip(walk* w, strip* s) {
  if (w->rows_left == 0) return false;
  const nk_axis* axes = w->p->axes;
  const int last = w->p->rank - 1;
  for (int axis = last; w->index[axis] == axes[axis].size; axis--) {
    advance(w, axis, -axes[axis].size);
    advance(w, axis - 1, 1);
  }
  const int64_t rows = nk_min(axes[last].size - w->index[last], w->rows_left);
  *s = (strip){w->input, w->output, rows, axes[last].input_stride, axes[last].output_stride};
  advance(w, last, rows);
  w->rows_left -= rows;
  return true;
}

NK_INLINE void copy_strip(strip s, int64_t bytes) {
  for (; s.rows > 0; s.rows--, s.input += s.input_stride, s.output += s.output_stride) {
    nk_copy_run(s.output, s.input, bytes);
  }
}

NK_TILED_KERNEL(copy_strided, nk_strided_params, 1, 64) {
  const int64_t bytes = (range.channel_end - range.channel_begin) * p->element_size;
  walk w = begin_walk(p, args, range);
  for (strip s; next_strip(&w, &s);) NK_WITH_RUN_SIZE(bytes, copy_strip, s);
  return NK_STATUS_OK;
}

NK_INLINE void fill_strip(strip s, int64_t channels, int size) {
  const uint64_t ones = size == 8 ? 1 : UINT64_MAX / (((uint64_t)1 << 8 * size) - 1);
  for (; s.rows > 0; s.rows--, s.input += s.input_stride, s.output += s.output_stride) {
    uint64_t element = 0;
    memcpy(&element, s.input, size);
    nk_fill_run(s.output, element * ones, channels * size);
  }
}

NK_TILED_KERNEL(fill_strided, nk_strided_params, 1, 64) {
  const int64_t channels = range.channel_end - range.channel_begin;
  walk w = begin_walk(p, args, range);
  for (strip s; next_strip(&w, &s);) NK_WITH_ELEMENT_SIZE(p->element_size, fill_strip, s, channels);
  return NK_STATUS_OK;
}

// Transposition uses 16-byte vectors on every instruction set: wider shuffles cross lanes, which
// is slow, and wider blocks would leave more of a narrow matrix to the scalar edges.
typedef uint8_t v16 __attribute__((vector_size(16)));

// Interleaves the elements of the low (0) or high (1) halves of two vectors.
NK_INLINE v16 zip(v16 a, v16 b, int half, int size) {
#define LANE(i) (i / size % 2 ? b : a)[8 * half + i / size / 2 * size + i % size]
  return (v16){LANE(0), LANE(1), LANE(2),  LANE(3),  LANE(4),  LANE(5),  LANE(6),  LANE(7),
               LANE(8), LANE(9), LANE(10), LANE(11), LANE(12), LANE(13), LANE(14), LANE(15)};
#undef LANE
}

// A square of n vectors is transposed by log2(n) perfect shuffles.
NK_INLINE void transpose_square(char* to, int64_t to_stride, const char* from, int64_t from_stride,
                                int size) {
  const int n = 16 / size;
  v16 rows[16], zipped[16];
  NK_UNROLL for (int i = 0; i < n; i++) memcpy(&rows[i], from + i * from_stride, sizeof *rows);
  NK_UNROLL for (int round = 0; round < __builtin_ctz(n); round++) {
    NK_UNROLL for (int i = 0; i < n / 2; i++) {
      zipped[2 * i] = zip(rows[i], rows[i + n / 2], 0, size);
      zipped[2 * i + 1] = zip(rows[i], rows[i + n / 2], 1, size);
    }
    NK_UNROLL for (int i = 0; i < n; i++) rows[i] = zipped[i];
  }
  NK_UNROLL for (int i = 0; i < n; i++) memcpy(to + i * to_stride, &rows[i], sizeof *rows);
}

// A matrix too narrow for squares goes element by element along its longer side, in stretches
// short enough to stay in the cache until their last pass.
NK_INLINE void transpose_narrow(strip s, nk_axis channels, int size) {
  enum { STRETCH = 256 };
  const nk_axis rows = {s.rows, s.input_stride, s.output_stride};
  const nk_axis along = rows.size > channels.size ? rows : channels;
  const nk_axis across = rows.size > channels.size ? channels : rows;
  for (int64_t i = 0; i < along.size; i += STRETCH) {
    for (int64_t j = 0; j < across.size; j++) {
      const char* from = s.input + i * along.input_stride + j * across.input_stride;
      char* to = s.output + i * along.output_stride + j * across.output_stride;
      _Pragma("GCC unroll 4") for (int64_t k = nk_min(along.size - i, STRETCH); k > 0; k--) {
        memcpy(to, from, size);
        from += along.input_stride;
        to += along.output_stride;
      }
    }
  }
}

// Squares are taken in blocks of whole cache lines on both sides. The last ones overlap.
NK_INLINE void transpose_strip(strip s, nk_axis channels, int size) {
  const int64_t n = 16 / size, block_rows = 64 / size, block_channels = 128 / size;
  if (s.rows < n || channels.size < n) {
    transpose_narrow(s, channels, size);
    return;
  }
  for (int64_t top = 0; top < s.rows; top += block_rows) {
    for (int64_t left = 0; left < channels.size; left += block_channels) {
      const int64_t right = nk_min(left + block_channels, channels.size);
      for (int64_t i = top; i < nk_min(top + block_rows, s.rows); i += n) {
        const int64_t row = nk_min(i, s.rows - n);
        for (int64_t j = left; j < right; j += n) {
          const int64_t channel = nk_min(j, channels.size - n);
          transpose_square(s.output + row * s.output_stride + channel * size, s.output_stride,
                           s.input + channel * channels.input_stride + row * size,
                           channels.input_stride, size);
        }
      }
    }
  }
}

NK_TILED_KERNEL(transpose_strided, nk_strided_params, 16, 64) {
  const int size = p->element_size;
  const nk_axis channels = {range.channel_end - range.channel_begin, p->channel_stride, size};
  walk w = begin_walk(p, args, range);
  for (strip s; next_strip(&w, &s);) NK_WITH_ELEMENT_SIZE(size, transpose_strip, s, channels);
  return NK_STATUS_OK;
}
