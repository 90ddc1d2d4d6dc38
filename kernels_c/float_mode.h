// The calling thread's floating-point mode, which a host may have set to anything.
#ifndef NK_FLOAT_MODE_H
#define NK_FLOAT_MODE_H

#include <stdint.h>

typedef uint64_t nk_float_mode;

// NK_KERNEL_FLOAT_MODE rounds to nearest, traps nothing and, like XNNPACK, flushes denormals: they
// cost a hundred cycles each, and decaying recurrent state is full of them.
#if defined(__x86_64__)
#include <xmmintrin.h>
#define NK_KERNEL_FLOAT_MODE 0x9FC0u
static inline nk_float_mode nk_get_float_mode(void) { return _mm_getcsr(); }
static inline void nk_set_float_mode(nk_float_mode mode) { _mm_setcsr((unsigned)mode); }
#elif defined(__aarch64__)
#define NK_KERNEL_FLOAT_MODE (1u << 24)
static inline nk_float_mode nk_get_float_mode(void) {
  nk_float_mode mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
static inline void nk_set_float_mode(nk_float_mode mode) {
  __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}
#else
#error "nnapi-shim supports x86-64 and aarch64"
#endif

// Returns the mode to restore afterwards.
static inline nk_float_mode nk_enter_kernel_float_mode(void) {
  const nk_float_mode previous = nk_get_float_mode();
  nk_set_float_mode(NK_KERNEL_FLOAT_MODE);
  return previous;
}

#endif
