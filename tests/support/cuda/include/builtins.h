// What NVRTC knows without a header, as far as our kernels use it. It is C++ as CUDA is, for the
// overloads, and includes no system header, so that a kernel compiles quickly.
#pragma once

#include "emulator.h"

#define __global__ __attribute__((visibility("default")))
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Blocks run one after another, but for those of a cluster, which must use shared_memory().
#define __shared__ static __attribute__((section("emulated_shared")))

#define threadIdx (emulator_running->index)
#define blockIdx (emulator_running->block->index)

typedef __SIZE_TYPE__ size_t;

// Where the emulator finds the __shared__ variables, to fill them with junk for each block.
extern "C" {
extern __attribute__((weak, visibility("hidden"))) char __start_emulated_shared[],
    __stop_emulated_shared[];
__global__ char* static_shared_bounds[] = {__start_emulated_shared, __stop_emulated_shared};
}

// Vectors

#define VECTORS(name, T)                                            \
  struct __align__(2 * sizeof(T)) name##2 { T x, y; };              \
  struct __align__(4 * sizeof(T)) name##4 { T x, y, z, w; };        \
  static inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
  static inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(int, int)
VECTORS(uint, unsigned)
VECTORS(float, float)
#undef VECTORS

// Arithmetic

extern "C" {
float expf(float), expm1f(float), logf(float), sinf(float), cosf(float), tanhf(float), erff(float);
float sqrtf(float), powf(float, float), hypotf(float, float), atan2f(float, float);
float floorf(float), ceilf(float), rintf(float), fmodf(float, float), fmaf(float, float, float);
float fabsf(float), copysignf(float, float), fminf(float, float), fmaxf(float, float);
double fmin(double, double), fmax(double, double), copysign(double, double);
double round(double), floor(double);
void* memcpy(void*, const void*, size_t);
}

static inline float rsqrtf(float x) { return 1 / sqrtf(x); }
static inline float __fdividef(float a, float b) { return a / b; }
static inline int __clz(unsigned x) { return x == 0 ? 32 : __builtin_clz(x); }
static inline int __clzll(unsigned long long x) { return x == 0 ? 64 : __builtin_clzll(x); }

static inline unsigned min(unsigned a, unsigned b) { return b < a ? b : a; }

#define __int_as_float(x) __builtin_bit_cast(float, (int)(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))
#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __float_as_int(x) __builtin_bit_cast(int, (float)(x))
#define __float_as_uint(x) __builtin_bit_cast(unsigned, (float)(x))

// It saturates, and makes 0 of NaN.
static inline int __float2int_rn(float x) {
  return x != x ? 0 : x >= 0x1p31f ? 0x7fffffff : (int)rintf(fmaxf(x, -0x1p31f));
}

// Barriers and collectives

static inline void __syncthreads(void) { emulator_sync_block(); }
static inline void __syncwarp(unsigned mask = ~0u) { emulator_sync_lanes(mask); }

static inline void __threadfence(void) {}

static inline unsigned atomicInc(unsigned* word, unsigned limit) {
  return __atomic_exchange_n(word, *word >= limit ? 0 : *word + 1, __ATOMIC_RELAXED);
}

static inline unsigned atomicMax(unsigned* word, unsigned least) {
  return __atomic_exchange_n(word, *word > least ? *word : least, __ATOMIC_RELAXED);
}

static inline unsigned atomicOr(unsigned* word, unsigned bits) {
  return __atomic_fetch_or(word, bits, __ATOMIC_RELAXED);
}

static inline unsigned __ballot_sync(unsigned mask, bool vote) {
  const bool* const* votes = (const bool* const*)emulator_gather_lanes(mask, &vote);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; lane++) bits |= (unsigned)(votes[lane] && *votes[lane]) << lane;
  __syncwarp(mask);
  return bits & mask;
}

template <class T>
static inline T __shfl_xor_sync(unsigned mask, T value, unsigned apart) {
  const T* theirs = (const T*)emulator_gather_lanes(mask, &value)[threadIdx.x % 32 ^ apart];
  T result;
  __builtin_memset(&result, 0xff, sizeof result);  // A GPU gives junk for a lane that is not there.
  if (theirs != nullptr) result = *theirs;
  __syncwarp(mask);
  return result;
}
