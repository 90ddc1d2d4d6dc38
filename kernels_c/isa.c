// Which instruction sets this build and this CPU both have.
#include "kernels_c/kernel.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { EAX, EBX, ECX, EDX };

// For the features that older compilers' builtin does not know.
static bool has_cpuid_bit(unsigned leaf, unsigned subleaf, int word, int bit) {
  unsigned words[4];
  return __get_cpuid_count(leaf, subleaf, &words[EAX], &words[EBX], &words[ECX], &words[EDX]) &&
         (words[word] >> bit & 1);
}

// Linux saves the tile registers only for a process that has asked. It refuses one whose signal
// stacks are too small to hold them. A permission is for good, and a child inherits it.
__attribute__((unused)) static bool may_use_tiles(void) {
  enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
  return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}

// The builtin also checks that the operating system saves the wider registers.
#define SUPPORTS(feature) (__builtin_cpu_init(), __builtin_cpu_supports(feature))

// A probe for each compile flag in CMakeLists.txt, and for what that flag implies.
#define HAS_mavx2 (SUPPORTS("avx2") && SUPPORTS("popcnt"))
#define HAS_mfma SUPPORTS("fma")
#define HAS_mf16c has_cpuid_bit(1, 0, ECX, 29)
#define HAS_mavxvnni has_cpuid_bit(7, 1, EAX, 4)
#define HAS_mavx512f SUPPORTS("avx512f")
#define HAS_mavx512bw SUPPORTS("avx512bw")
#define HAS_mavx512dq SUPPORTS("avx512dq")
#define HAS_mavx512vl SUPPORTS("avx512vl")
#define HAS_mavx512vnni SUPPORTS("avx512vnni")
#define HAS_mamx_tile (has_cpuid_bit(7, 0, EDX, 24) && may_use_tiles())
#define HAS_mamx_int8 has_cpuid_bit(7, 0, EDX, 25)

#else
#include <sys/auxv.h>

enum { ARMV8_2 = HWCAP_CRC32 | HWCAP_ATOMICS | HWCAP_ASIMDRDM };

#define SUPPORTS(features) ((getauxval(AT_HWCAP) & (features)) == (features))
#define HAS_march_armv8_2_a_dotprod SUPPORTS(ARMV8_2 | HWCAP_ASIMDDP)
#endif

static bool cpu_has(nk_isa isa) {
  switch (isa) {
#include "isa_cases.h"  // Made by CMakeLists.txt.
    default:
      return false;
  }
}

static bool is_built(nk_isa isa) {
  const nk_kernel* kernel;
  for (size_t i = 0; (kernel = nk_kernel_at(i)) != NULL; i++) {
    if (kernel->isa == isa) return true;
  }
  return false;
}

// Remembers a yes, since in a virtual machine CPUID takes tens of microseconds.
static bool is_usable(nk_isa isa) {
  static _Atomic unsigned usable = 1 << NK_ISA_PORTABLE;
  if (!(usable >> isa & 1) && is_built(isa) && cpu_has(isa)) usable |= 1u << isa;
  return usable >> isa & 1;
}

nk_isa nk_detect_isa(nk_isa limit) {
  while (!is_usable(limit)) limit--;
  return limit;
}
