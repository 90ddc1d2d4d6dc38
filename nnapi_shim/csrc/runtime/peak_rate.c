#include "nnapi_shim/csrc/runtime/peak_rate.h"

#include <math.h>
#include <string.h>

#include "kernels_c/clock.h"
#include "kernels_c/kernel.h"
#include "kernels_c/peak/params.h"
#include "nnapi_shim/csrc/base/blob.h"
#include "nnapi_shim/csrc/base/settings.h"

// Trials are short and many, so that some of them have the core to themselves.
enum { TRIAL_NS = 100000, TOTAL_NS = 20000000, MIN_TRIALS = 10 };

static const char* const kernel_names[] = {
    [SHIM_RESOURCE_FLOAT_MACS] = "peak_f32",
    [SHIM_RESOURCE_INTEGER_MACS] = "peak_i8",
    [SHIM_RESOURCE_BYTES] = "peak_read",
};

double shim_peak_rate(shim_resource resource, size_t working_set) {
  const nk_function kernel = nk_find_kernel(kernel_names[resource], shim_setting_isa())->function;
  const nk_peak_params params = {nk_max(working_set / NK_PEAK_BLOCK, 1) * NK_PEAK_BLOCK};
  shim_blob* buffer = shim_blob_create(params.size);
  if (buffer == NULL) return 0;
  // Pages that were never written are all one page. As floats, these bytes are about 0.75.
  nk_peak_result result;
  void* const args[] = {memset(shim_blob_data(buffer), 0x3f, params.size), &result};

  double best = 0;
  nk_range rounds = {.row_end = 1};
  const uint64_t first = nk_now_ns();
  for (int trials = 0; trials < MIN_TRIALS || nk_now_ns() - first < TOTAL_NS;) {
    const uint64_t start = nk_now_ns();
    kernel(&params, args, &rounds);
    const uint64_t elapsed = nk_now_ns() - start;
    if (elapsed < TRIAL_NS) {
      rounds.row_end *= 2;
    } else {
      best = fmax(best, 1e9 * result.work / elapsed);
      trials++;
    }
  }
  shim_blob_release(buffer);
  return best;
}
