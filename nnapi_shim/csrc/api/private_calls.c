#include "nnapi_shim/csrc/bridge/private.h"

#include "nnapi_shim/csrc/api/compilation.h"
#include "nnapi_shim/csrc/api/device.h"
#include "nnapi_shim/csrc/api/execution.h"
#include "nnapi_shim/csrc/base/refusal.h"
#include "nnapi_shim/csrc/runtime/peak_rate.h"

#define CALL(name) .name = shim_##name
#define ADDRESS_OF(function) function,

static void shim_start_gpu(void) { shim_gpu_open(&(shim_gpu){0}); }

const shim_private* nnapi_shim_private(void) {
  static const shim_private table = {
      {CALL(last_refusal),     CALL(mute_refusals),     CALL(lend_values),
       CALL(begin_node),       CALL(infer_shapes),      CALL(expect_shapes),
       CALL(is_standard),      CALL(plan_ahead),        CALL(planned_shapes),
       CALL(swap_workspaces),  CALL(describe),          CALL(find_device),
       CALL(ignore_stores),    CALL(setting_cache_dir), CALL(setting_device),
       CALL(setting_schedule), CALL(observe),           CALL(peak_rate),
       CALL(is_in_background), CALL(keep_gil),          CALL(create_state),
       CALL(clear_state),      CALL(start_gpu)},
      SHIM_PRIVATE_FUNCTIONS(ADDRESS_OF)};
  return &table;
}
