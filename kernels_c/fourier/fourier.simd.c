// FFT: radix 2, decimation in frequency. Each lane is its own transform, so nothing is shuffled.
#include "kernels_c/fourier/params.h"
#include "kernels_c/simd/lanes.h"

typedef struct {
  float real[NK_LANES], imaginary[NK_LANES];
} point;

// Leaves the frequencies in bit-reversed order.
static void transform(point* points, int64_t length, const float* roots) {
  for (int64_t half = length / 2, root_stride = 2; half > 0; half /= 2, root_stride *= 2) {
    for (point* group = points; group < points + length; group += 2 * half) {
      for (int64_t k = 0; k < half; k++) {
        point *a = group + k, *b = a + half;
        const float cosine = roots[k * root_stride], sine = roots[k * root_stride + 1];
        const vf real = vf_load(a->real) - vf_load(b->real);
        const vf imaginary = vf_load(a->imaginary) - vf_load(b->imaginary);
        vf_store(a->real, vf_load(a->real) + vf_load(b->real));
        vf_store(a->imaginary, vf_load(a->imaginary) + vf_load(b->imaginary));
        vf_store(b->real, real * cosine - imaginary * sine);
        vf_store(b->imaginary, real * sine + imaginary * cosine);
      }
    }
  }
}

// Adds 1 to a number whose bits are reversed, so that the carry runs downward.
NK_INLINE int64_t next_reversed(int64_t index, int64_t length) {
  int64_t bit = length / 2;
  for (; index & bit; bit /= 2) index ^= bit;
  return index | bit;
}

NK_TILED_KERNEL(fourier_f32, nk_fourier_params, 1, NK_LANES) {
  const int64_t length = p->length, kept = p->kept, channels = p->channels;
  point* points = args[2];
  NK_EACH_VECTOR(range.channel_begin, range.channel_end, {
    const float* input = (const float*)args[0] + i;
    for (int64_t k = 0; k < length; k++, input += channels) {
      vf_store(points[k].real, vf_read(input, n));
      vf_store(points[k].imaginary,
               p->parts == 2 ? vf_read(input + length * channels, n) : (vf){0});
    }
    transform(points, length, args[1]);
    float* output = (float*)args[3] + i;
    for (int64_t k = 0, at = 0; k < kept; k++, at = next_reversed(at, length), output += channels) {
      vf_write(output, vf_load(points[at].real), n);
      vf_write(output + kept * channels, vf_load(points[at].imaginary), n);
    }
  });
  return NK_STATUS_OK;
}
