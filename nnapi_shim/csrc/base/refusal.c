#include "nnapi_shim/csrc/base/refusal.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "nnapi_shim/csrc/base/log.h"
#include "nnapi_shim/csrc/base/thread.h"

static _Thread_local struct {
  const char* function;
  bool muted;
  char cause[SHIM_REFUSAL_SIZE];
} this_thread;

void shim_name_call(const char* function) { this_thread.function = function; }

int shim_begin_call(const char* function, const char* names, const void* const* pointers,
                    size_t count) {
  shim_name_call(function);
  for (size_t i = 0; i < count; i++) {
    if (pointers[i] != NULL) continue;
    for (size_t skipped = 0; skipped < i; skipped++) names = strchr(names, ' ') + 1;
    return SHIM_REFUSE(UNEXPECTED_NULL, "%.*s is NULL", (int)strcspn(names, ","), names);
  }
  return SHIM_OK;
}

void shim_note_refusal(const char* cause) {
  snprintf(this_thread.cause, sizeof this_thread.cause, "%s", cause);
}

static bool (*host_is_exiting)(void);

void shim_quieten_refusals_when(bool (*is_exiting)(void)) { host_is_exiting = is_exiting; }

// While a host exits, its other threads and ours run on, and fail wherever they need what is gone.
// Nobody waits for their results any more.
static bool is_straggler(int code) {
  return code == ANEURALNETWORKS_OP_FAILED && host_is_exiting != NULL && host_is_exiting() &&
         !shim_is_main_thread();
}

int shim_refuse(int code, const char* format, ...) {
  char cause[SHIM_REFUSAL_SIZE];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(cause, sizeof cause, format, arguments);
  va_end(arguments);
  // Paths and names come from the caller, and must not break the line.
  for (char* letter = cause; *letter != '\0'; letter++) {
    if ((unsigned char)*letter < ' ') *letter = ' ';
  }
  shim_note_refusal(cause);
  if (this_thread.muted) return code;

  char line[2 * SHIM_REFUSAL_SIZE];
  const char* function = this_thread.function;
  snprintf(line, sizeof line, "%s%s%s", function ? function : "", function ? ": " : "", cause);
  shim_log(is_straggler(code) ? SHIM_LOG_INFO : SHIM_LOG_ERROR, line);
  return code;
}

int shim_check_array(const char* name, const void* array, size_t count) {
  if ((array == NULL) == (count == 0)) return SHIM_OK;
  return array == NULL ? SHIM_REFUSE(BAD_DATA, "%s is NULL but its length is %zu", name, count)
                       : SHIM_REFUSE(BAD_DATA, "%s has length 0 but is not NULL", name);
}

const char* shim_last_refusal(void) { return this_thread.cause; }

bool shim_mute_refusals(bool muted) {
  const bool previous = this_thread.muted;
  this_thread.muted = muted;
  return previous;
}

int shim_check_run(shim_run_result run) {
  static const int codes[] = {
      [SHIM_RUN_OUT_OF_MEMORY] = ANEURALNETWORKS_OUT_OF_MEMORY,
      [SHIM_RUN_TIMED_OUT] = ANEURALNETWORKS_MISSED_DEADLINE_TRANSIENT,
      [SHIM_RUN_FAILED] = ANEURALNETWORKS_OP_FAILED,
  };
  if (run.status == SHIM_RUN_OK) return SHIM_OK;
  return shim_refuse(codes[run.status], "%s: %s", run.where, run.cause);
}
