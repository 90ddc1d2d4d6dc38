// The instructions that C cannot spell. PTX appears only in headers named ptx*.cuh, which are
// included with angle brackets, so that the tests can put plain C in their place.
#pragma once

// A kernel may start while the one before it still runs. Until a thread has called this it may
// read constants, but no other global memory, and write none. Every thread must call it.
//
// A pointer to an input must not be __restrict__, or the compiler moves its loads across this.
INLINE void await_inputs(void) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  // Not sooner: kernels that start further ahead only take up room.
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// The launch's `shared_bytes`, aligned for the widest swizzle of the tensor cores.
INLINE char* shared_memory(void) {
  extern __shared__ __align__(1024) char dynamic_shared[];
  return dynamic_shared;
}

// The first is in the low half of the word.
INLINE uint32_t floats_to_halves(float first, float second) {
  uint32_t word;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(first), "f"(second));
#else
  asm("{ .reg .f16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b}; }"
      : "=r"(word)
      : "f"(first), "f"(second));
#endif
  return word;
}

// To two units in the last place. Denormal results are 0.
INLINE float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

INLINE float half_to_float(half_bits x) {
  float y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
  return y;
}

INLINE half_bits float_to_half(float x) {
  half_bits y;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));
  return y;
}

#if __CUDA_ARCH__ >= 900

// A barrier for all threads of the cluster, which also orders their memory accesses.
INLINE void cluster_sync(void) {
  asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
}

// One that publishes only what each block has done to its own shared memory, which is quicker.
INLINE void cluster_sync_shared(void) {
  asm volatile(
      "fence.release.sync_restrict::shared::cta.cluster;"
      "barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::
          : "memory");
}

#endif
