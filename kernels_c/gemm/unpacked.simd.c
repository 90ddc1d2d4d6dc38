// The product of a few rows with a matrix that is read where it lies. Packing it would take longer
// than the product.
#include "kernels_c/gemm/params.h"
#include "kernels_c/simd/dot.h"
#include "kernels_c/simd/lanes.h"

enum { MAX_ROWS = 4, SUMS = 8, DEPTH_BLOCK = 16 };

// One product, or some rows of it.
typedef struct {
  const nk_unpacked_params* p;
  const char *a, *b;
  const float* bias;
  char* output;
  bool is_int8;  // Then a vf holds the bits of int32 values, which are counted from zero points.
} product;

NK_INLINE int64_t element_size(product m) { return m.is_int8 ? 1 : 4; }

NK_INLINE vf elements(product m, const char* from, int64_t at, int n, int32_t zero_point) {
  if (!m.is_int8) return vf_read((const float*)from + at, n);
  return vf_first((vf)(vi_read_i8((const int8_t*)from + at, n) - zero_point), n, 0);
}

NK_INLINE vf splat_of_a(product m, int64_t at) {
  return m.is_int8 ? (vf)vi_splat(((const int8_t*)m.a)[at] - m.p->a.zero_point)
                   : vf_splat(((const float*)m.a)[at]);
}

NK_INLINE vf multiply_add(product m, vf a, vf b, vf sums) {
  return m.is_int8 ? (vf)vi_add((vi)sums, (vi)a * (vi)b) : vf_fma(a, b, sums);
}

NK_INLINE vf biases(product m, int64_t column, int n) {
  return m.bias != NULL ? vf_read(m.bias + column, n) : vf_splat(0);
}

NK_INLINE void finish(product m, int64_t at, vf sums, int n) {
  const vf low = vf_splat(m.p->low), high = vf_splat(m.p->high);
  if (m.is_int8) {
    const vi steps = vi_round(vf_clamp(vf_from_vi((vi)sums) * m.p->scale, low, high));
    vi_write_i8((int8_t*)m.output + at, steps + m.p->output.zero_point, n);
  } else {
    vf_write((float*)m.output + at, vf_clamp(sums, low, high), n);
  }
}

// Lanes along the columns

// Adds the terms [from, to) to some vectors of each row. Until the last, float32 sums wait in the
// output. Only a lone vector has fewer lanes than NK_LANES.
NK_INLINE void add_terms(product m, int64_t column, int64_t from, int64_t to, int n, const int rows,
                         const int vectors) {
  const nk_matrices a = m.p->a, b = m.p->b, output = m.p->output;
  vf sums[MAX_ROWS][SUMS];
  NK_UNROLL for (int i = 0; i < rows; i++) {
    NK_UNROLL for (int v = 0; v < vectors; v++) {
      const int64_t at = column + v * NK_LANES;
      sums[i][v] =
          from == 0 ? biases(m, at, n) : elements(m, m.output, i * output.row_stride + at, n, 0);
    }
  }
  for (int64_t k = from; k < to; k++) {
    vf factors[MAX_ROWS];
    NK_UNROLL for (int i = 0; i < rows; i++) factors[i] = splat_of_a(m, i * a.row_stride + k);
    NK_UNROLL for (int v = 0; v < vectors; v++) {
      vf terms = elements(m, m.b, k * b.row_stride + column + v * NK_LANES, n, b.zero_point);
      if (rows > 1) NK_KEEP_IN_REGISTER(terms);
      NK_UNROLL for (int i = 0; i < rows; i++) {
        sums[i][v] = multiply_add(m, factors[i], terms, sums[i][v]);
      }
    }
  }
  const bool is_last = m.is_int8 || to == m.p->depth;
  NK_UNROLL for (int i = 0; i < rows; i++) {
    NK_UNROLL for (int v = 0; v < vectors; v++) {
      const int64_t at = i * output.row_stride + column + v * NK_LANES;
      is_last ? finish(m, at, sums[i][v], n) : vf_write((float*)m.output + at, sums[i][v], n);
    }
  }
}

NK_INLINE void add_lines(product m, nk_range range, int64_t from, int64_t to, const int rows) {
  int64_t column = range.channel_begin;
  NK_UNROLL for (int vectors = SUMS / rows; vectors > 0; vectors /= 2) {
    for (; column + vectors * NK_LANES <= range.channel_end; column += vectors * NK_LANES) {
      add_terms(m, column, from, to, NK_LANES, rows, vectors);
    }
  }
  if (column < range.channel_end) {
    add_terms(m, column, from, to, (int)(range.channel_end - column), rows, 1);
  }
}

// Lanes along the depth

NK_INLINE int columns_for(int rows) { return SUMS / rows < NK_LANES ? SUMS / rows : NK_LANES; }

NK_INLINE vf totals(product m, vf* sums, int count) {
  if (!m.is_int8) return vf_totals(sums, count);
  vi result = {0};
  NK_UNROLL for (int i = 0; i < count; i++) result[i] = vi_total_times((vi)sums[i], 1);
  return (vf)result;
}

// Any columns past `count` repeat the last.
NK_INLINE void take_dots(product m, int64_t column, int count, const int rows) {
  const nk_matrices a = m.p->a, b = m.p->b;
  const int columns = columns_for(rows);
  const char* lines[SUMS];
  vf sums[MAX_ROWS][SUMS];
  NK_UNROLL for (int j = 0; j < columns; j++) {
    lines[j] = m.b + (column + nk_min(j, count - 1)) * b.row_stride * element_size(m);
    NK_UNROLL for (int r = 0; r < rows; r++) sums[r][j] = vf_splat(0);
  }
  NK_EACH_VECTOR(0, m.p->depth, {
    vf factors[MAX_ROWS];
    NK_UNROLL for (int r = 0; r < rows; r++) {
      factors[r] = elements(m, m.a, r * a.row_stride + i, n, a.zero_point);
    }
    NK_UNROLL for (int j = 0; j < columns; j++) {
      vf terms = elements(m, lines[j], i, n, b.zero_point);
      if (rows > 1) NK_KEEP_IN_REGISTER(terms);
      NK_UNROLL for (int r = 0; r < rows; r++) {
        sums[r][j] = multiply_add(m, factors[r], terms, sums[r][j]);
      }
    }
  });
  NK_UNROLL for (int r = 0; r < rows; r++) {
    vf dots = totals(m, sums[r], columns);
    if (!m.is_int8) dots += biases(m, column, count);
    finish(m, r * m.p->output.row_stride + column, dots, count);
  }
}

NK_INLINE void take_all_dots(product m, int64_t column, int64_t end, const int rows) {
  for (; column + columns_for(rows) <= end; column += columns_for(rows)) {
    take_dots(m, column, columns_for(rows), rows);
  }
  if (column < end) take_dots(m, column, (int)(end - column), rows);
}

// A block of b serves all rows while it is in the first-level cache.

#define FOR_EACH_ROW_GROUP(m, function, ...)                            \
  for (int64_t row = 0; row < (m).p->rows; row += MAX_ROWS) {           \
    product group = (m);                                                \
    group.a += row * group.p->a.row_stride * element_size(m);           \
    group.output += row * group.p->output.row_stride * element_size(m); \
    const int64_t left = group.p->rows - row;                           \
    left == 1   ? function(group, __VA_ARGS__, 1)                       \
    : left == 2 ? function(group, __VA_ARGS__, 2)                       \
    : left == 3 ? function(group, __VA_ARGS__, 3)                       \
                : function(group, __VA_ARGS__, MAX_ROWS);               \
  }

NK_INLINE nk_status multiply(const nk_unpacked_params* p, void* const* args, nk_range range,
                             bool is_int8) {
  const int64_t begin = range.channel_begin, end = range.channel_end, size = is_int8 ? 1 : 4;
  // Memory is fetched best along whole lines of b, a few at a time.
  const int64_t lines = end - begin > SUMS * NK_LANES ? DEPTH_BLOCK : 4 * DEPTH_BLOCK;
  const int64_t block = is_int8 ? p->depth : lines;
  for (int64_t i = range.row_begin; i < range.row_end; i++) {
    const product m = {p,
                       (const char*)args[0] + i * p->a.matrix_stride * size,
                       (const char*)args[1] + i * p->b.matrix_stride * size,
                       args[2],
                       (char*)args[3] + i * p->output.matrix_stride * size,
                       is_int8};
    for (int64_t column = begin; p->transposes_b && column < end; column += SUMS) {
      FOR_EACH_ROW_GROUP(m, take_all_dots, column, nk_min(column + SUMS, end));
    }
    for (int64_t k = 0; !p->transposes_b && k < p->depth; k += block) {
      FOR_EACH_ROW_GROUP(m, add_lines, range, k, nk_min(k + block, p->depth));
    }
  }
  return NK_STATUS_OK;
}

NK_TILED_KERNEL(matmul_f32, nk_unpacked_params, 1, 4 * NK_LANES) {
  return multiply(p, args, range, false);
}

NK_TILED_KERNEL(matmul_i8, nk_unpacked_params, 1, 4 * NK_LANES) {
  return multiply(p, args, range, true);
}
