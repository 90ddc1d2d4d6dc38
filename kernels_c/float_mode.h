// The calling thread's floating-point mode, which a host may have set to anything.
#ifndef NK_FLOAT_MODE_H
#define NK_FLOAT_MODE_H

#include <stdbool.h>
#include <stdint.h>

typedef uint64_t nk_float_mode;

// NK_IEEE_MODE rounds to nearest even and traps nothing. NK_FLUSH_BITS make denormal operands and
// results zero.
#if defined(__x86_64__)
#include <xmmintrin.h>
#define NK_IEEE_MODE 0x1F80u
#define NK_FLUSH_BITS 0x8040u
static inline nk_float_mode nk_get_float_mode(void) { return _mm_getcsr(); }
static inline void nk_set_float_mode(nk_float_mode mode) { _mm_setcsr((unsigned)mode); }
#elif defined(__aarch64__)
#define NK_IEEE_MODE 0u
#define NK_FLUSH_BITS (1u << 24)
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

static inline bool nk_flushes_denormals(void) { return nk_get_float_mode() & NK_FLUSH_BITS; }

// Returns the mode to restore afterwards. Flushing is for speed: an operation on a denormal can
// cost a hundred cycles, and decaying recurrent state is full of them.
static inline nk_float_mode nk_enter_kernel_float_mode(bool flushes_denormals) {
  const nk_float_mode previous = nk_get_float_mode();
  nk_set_float_mode(NK_IEEE_MODE | (flushes_denormals ? NK_FLUSH_BITS : 0));
  return previous;
}

#endif
