// Which instruction sets this build and this CPU both have.
#include "kernels_c/kernel.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

// Linux saves the tile registers only for a process that has asked. It refuses one whose signal
// stacks are too small to hold them.
static bool may_use_amx(void) {
  enum { AMX_TILE_AND_INT8 = 3 << 24, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
  static _Atomic bool granted;  // For good, and a child inherits it.
  unsigned eax, ebx, ecx, edx;
  if (granted) return true;
  return granted = __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) &&
                   (edx & AMX_TILE_AND_INT8) == AMX_TILE_AND_INT8 &&
                   syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}

// The builtins also check that the operating system saves the wider registers.
static bool is_usable(nk_isa isa) {
  __builtin_cpu_init();
  switch (isa) {
    case NK_ISA_AVX2:
      return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    case NK_ISA_AVX512:
      return is_usable(NK_ISA_AVX2) && __builtin_cpu_supports("avx512f") &&
             __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
             __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
    case NK_ISA_AMX:
      return is_usable(NK_ISA_AVX512) && may_use_amx();
    default:
      return false;
  }
}

#else
#include <sys/auxv.h>

static bool is_usable(nk_isa isa) {
  return isa == NK_ISA_NEON || (isa == NK_ISA_NEON_DOT && getauxval(AT_HWCAP) & HWCAP_ASIMDDP);
}
#endif

static bool is_built(nk_isa isa) {
  const nk_kernel* kernel;
  for (size_t i = 0; (kernel = nk_kernel_at(i)) != NULL; i++) {
    if (kernel->isa == isa) return true;
  }
  return false;
}

nk_isa nk_detect_isa(nk_isa limit) {
  while (limit != NK_ISA_PORTABLE && !(is_built(limit) && is_usable(limit))) limit--;
  return limit;
}
