#include "nnapi_shim/csrc/bridge/private.h"

#include "nnapi_shim/csrc/api/compilation.h"
#include "nnapi_shim/csrc/api/device.h"
#include "nnapi_shim/csrc/api/execution.h"
#include "nnapi_shim/csrc/base/refusal.h"
#include "nnapi_shim/csrc/runtime/peak_rate.h"

#define ADDRESS_OF(function) function,

static void start_gpu(void) { shim_gpu_open(&(shim_gpu){0}); }

const shim_private* nnapi_shim_private(void) {
  static const shim_private table = {{shim_last_refusal,
                                      shim_mute_refusals,
                                      shim_lend_values,
                                      shim_begin_node,
                                      shim_infer_shapes,
                                      shim_expect_shapes,
                                      shim_is_standard,
                                      shim_plan_ahead,
                                      shim_planned_shapes,
                                      shim_swap_workspaces,
                                      shim_describe,
                                      shim_find_device,
                                      shim_ignore_stores,
                                      shim_setting_cache_dir,
                                      shim_setting_device,
                                      shim_setting_schedule,
                                      shim_observe,
                                      shim_peak_rate,
                                      shim_is_in_background,
                                      shim_keep_gil,
                                      shim_create_state,
                                      shim_clear_state,
                                      start_gpu},
                                     SHIM_PRIVATE_FUNCTIONS(ADDRESS_OF)};
  return &table;
}
