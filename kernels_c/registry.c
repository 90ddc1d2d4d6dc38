#include <string.h>

#include "kernels_c/kernel.h"

// The linker gathers every NK_KERNEL between these two.
extern const nk_kernel* const __start_nk_kernels[];
extern const nk_kernel* const __stop_nk_kernels[];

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
