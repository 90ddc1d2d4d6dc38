// The twin of kernels/ptx.cuh.
#pragma once

INLINE void await_inputs(void) { emulator_running->has_awaited = 1; }
INLINE char* shared_memory(void) { return emulator_running->block->shared; }
INLINE uint32_t floats_to_halves(float first, float second) {
  return emulator_narrow(first) | (uint32_t)emulator_narrow(second) << 16;
}
INLINE float quick_exp2(float x) { return x < -126 ? 0 : powf(2, x); }
INLINE float half_to_float(half_bits x) { return emulator_widen(x); }
INLINE half_bits float_to_half(float x) { return emulator_narrow(x); }

#if __CUDA_ARCH__ >= 900

INLINE void cluster_sync(void) {
  emulator_cluster_arrive();
  emulator_cluster_wait();
}

INLINE void cluster_sync_shared(void) { cluster_sync(); }

#endif
