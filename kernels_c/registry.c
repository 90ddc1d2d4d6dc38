#include <string.h>

#include "kernels_c/kernel.h"

// The linker gathers every NK_KERNEL between these two.
extern const nk_kernel* const __start_nk_kernels[];
extern const nk_kernel* const __stop_nk_kernels[];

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
#endif

static nk_isa best_vector_isa(void) {
#ifdef __x86_64__
  // The builtins also check that the operating system saves the wider registers.
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
                        __builtin_cpu_supports("avx512vnni");
    return avx512 ? NK_ISA_AVX512 : NK_ISA_AVX2;
  }
#endif
  return NK_ISA_PORTABLE;
}

nk_isa nk_detect_isa(nk_isa limit) {
  const nk_isa best = best_vector_isa();
#ifdef __x86_64__
  if (limit == NK_ISA_AMX && best == NK_ISA_AVX512 && may_use_amx()) return NK_ISA_AMX;
#endif
  return best < limit ? best : limit;
}

const nk_kernel* nk_kernel_at(size_t index) {
  const size_t count = (size_t)(__stop_nk_kernels - __start_nk_kernels);
  return index < count ? __start_nk_kernels[index] : NULL;
}

const nk_kernel* nk_find_kernel(const char* name, nk_isa isa) {
  const nk_kernel* best = NULL;
  const nk_kernel* kernel;
  for (size_t i = 0; (kernel = nk_kernel_at(i)) != NULL; i++) {
    const bool better = kernel->isa <= isa && (best == NULL || kernel->isa > best->isa);
    if (better && strcmp(kernel->name, name) == 0) best = kernel;
  }
  return best;
}

const char* nk_status_text(nk_status status) {
  switch (status) {
    case NK_STATUS_OK:
      break;
    case NK_STATUS_INDEX_OUT_OF_RANGE:
      return "an index is out of range";
    case NK_STATUS_DIVISION_BY_ZERO:
      return "division by zero";
    case NK_STATUS_VALUE_OUT_OF_DOMAIN:
      return "a value is outside the operation's domain";
  }
  return "no error";
}
