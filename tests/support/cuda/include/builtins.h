// What NVRTC knows without a header, as far as our kernels use it. It is C++ as CUDA is, for the
// overloads, and includes no system header, so that a kernel compiles quickly.
#pragma once

#include "emulator.h"

#define __global__ __attribute__((visibility("default")))
#define __device__
#define __constant__ static
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((void)0)
// Blocks run one after another, but for those of a cluster, which must use shared_memory().
#define __shared__ static __attribute__((section("emulated_shared")))

#define threadIdx (emulator_running->index)
#define blockIdx (emulator_running->block->index)
#define blockDim emulator_block_size
#define gridDim emulator_grid_size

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
VECTORS(char, signed char)
VECTORS(uchar, unsigned char)
VECTORS(short, short)
VECTORS(ushort, unsigned short)
VECTORS(int, int)
VECTORS(uint, unsigned)
VECTORS(float, float)
#undef VECTORS

// Arithmetic

extern "C" {
float expf(float), exp2f(float), expm1f(float), logf(float), log2f(float), log1pf(float);
float sinf(float), cosf(float), tanhf(float), erff(float), erfcf(float), atan2f(float, float);
float sqrtf(float), powf(float, float), hypotf(float, float), fmodf(float, float);
float floorf(float), ceilf(float), truncf(float), roundf(float), rintf(float), nearbyintf(float);
float fabsf(float), copysignf(float, float), fminf(float, float), fmaxf(float, float);
float fmaf(float, float, float);
double fmin(double, double), fmax(double, double), round(double);
double sqrt(double), exp(double), rint(double), floor(double), fabs(double);
double fma(double, double, double);
void* memcpy(void*, const void*, size_t);
int printf(const char*, ...);
}

#define __expf expf
#define __logf logf
#define __fmaf_rn fmaf
#define isnan __builtin_isnan
#define isinf __builtin_isinf
#define isfinite __builtin_isfinite
#define signbit __builtin_signbit
#define __popc __builtin_popcount
#define __ffs __builtin_ffs

static inline float rsqrtf(float x) { return 1 / sqrtf(x); }
static inline float __frcp_rn(float x) { return 1 / x; }
static inline float __fdividef(float a, float b) { return a / b; }
static inline float __int2float_rn(int x) { return x; }
static inline int __clz(unsigned x) { return x == 0 ? 32 : __builtin_clz(x); }
static inline int __clzll(unsigned long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
static inline int __mulhi(int a, int b) { return (long long)a * b >> 32; }
static inline unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }

template <class A, class B>
static inline auto min(A a, B b) {
  return a != a || b < a ? +b : +a;
}
template <class A, class B>
static inline auto max(A a, B b) {
  return a != a || b > a ? +b : +a;
}
template <class T>
static inline T abs(T x) {
  return x < 0 ? -x : x;
}

#define __int_as_float(x) __builtin_bit_cast(float, (int)(x))
#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __float_as_int(x) __builtin_bit_cast(int, (float)(x))
#define __float_as_uint(x) __builtin_bit_cast(unsigned, (float)(x))

// These saturate, and make 0 of NaN.
static inline int __float2int_rz(float x) {
  return x != x ? 0 : x >= 0x1p31f ? 0x7fffffff : (int)max(x, -0x1p31f);
}
static inline int __float2int_rn(float x) { return __float2int_rz(rintf(x)); }
static inline int __float2int_rd(float x) { return __float2int_rz(floorf(x)); }
static inline int __float2int_ru(float x) { return __float2int_rz(ceilf(x)); }

static inline int __dp4a(int a, int b, int sum) {
  for (int bit = 0; bit < 32; bit += 8) sum += (signed char)(a >> bit) * (signed char)(b >> bit);
  return sum;
}

static inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  const unsigned long long bytes = 1ull * high << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; i++) result |= (bytes >> 8 * (selectors >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}

// Memory. One thread runs at a time, so all is atomic and in order.

#define __ldg(address) (*(address))
#define __ldcg(address) (*(address))
#define __threadfence() ((void)0)
#define __threadfence_block() ((void)0)

#define ATOMIC(name, result)                          \
  template <class T, class V>                         \
  static inline T atomic##name(T* address, V value) { \
    const T old = *address;                           \
    *address = result;                                \
    return old;                                       \
  }
ATOMIC(Add, old + value)
ATOMIC(Min, min(old, (T)value))
ATOMIC(Max, max(old, (T)value))
ATOMIC(Or, old | value)
ATOMIC(Exch, value)
#undef ATOMIC

// Barriers and collectives

static inline void __syncthreads(void) { emulator_sync_block(0); }
static inline int __syncthreads_count(int vote) { return emulator_sync_block(vote != 0); }
static inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) > 0; }
static inline void __syncwarp(unsigned mask = ~0u) { emulator_sync_lanes(mask); }

// Lanes are counted within each run of `width`. One whose source is outside keeps its own value.
template <class T>
static inline T emulator_shuffle(unsigned mask, T value, unsigned source, unsigned width) {
  const unsigned first = threadIdx.x % 32 / width * width;
  void* const* values = emulator_gather_lanes(mask, &value);
  const T* theirs = source < width ? (const T*)values[first + source] : &value;
  T result;
  __builtin_memset(&result, 0xff, sizeof result);  // A GPU gives junk for a lane that is not there.
  if (theirs != nullptr) result = *theirs;
  __syncwarp(mask);
  return result;
}

#define SHUFFLE(name, source)                                                     \
  template <class T>                                                              \
  static inline T name(unsigned mask, T value, unsigned n, unsigned width = 32) { \
    return emulator_shuffle(mask, value, source, width);                          \
  }
SHUFFLE(__shfl_sync, n % width)
SHUFFLE(__shfl_xor_sync, threadIdx.x % width ^ n)
SHUFFLE(__shfl_down_sync, threadIdx.x % width + n)
SHUFFLE(__shfl_up_sync, threadIdx.x % width - n)
#undef SHUFFLE

static inline unsigned __ballot_sync(unsigned mask, int vote) {
  void* const* votes = emulator_gather_lanes(mask, &vote);
  unsigned result = 0;
  for (unsigned lane = 0; lane < 32; lane++) {
    if (mask >> lane & 1 && votes[lane] != nullptr && *(int*)votes[lane]) result |= 1u << lane;
  }
  __syncwarp(mask);
  return result;
}
static inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
static inline int __all_sync(unsigned mask, int vote) { return !__any_sync(mask, !vote); }
