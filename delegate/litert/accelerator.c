// The delegate as an accelerator plug-in of LiteRT's CompiledModel. See docs/compiled-model.md.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "delegate/failure.h"
#include "delegate/litert/interface.h"
#include "delegate/plugin.h"
#include "delegate/python.h"

// Python can set no environment option of our own, so the delegate's options stand in the place of
// the NPU's folder: this word, and then "\nKEY=VALUE" for each.
#define OPTIONS_MARK "nnapi-shim"
#define MAX_OPTIONS 64
#define MAX_THREADS 1024  // That the option allows.

static _Thread_local delegate_failure* probe;

// The host only logs that a plug-in did not load. So Python sets `answer` and compiles a model,
// which we decline after emptying the text or saying there why this host is of no use.
EXPORT void nnapi_shim_probe(delegate_failure* answer) { probe = answer; }

static bool is_known(const litert_runtime* runtime, delegate_failure* failure) {
  const litert_header* found = &runtime->header;
  return (found->major == LITERT_MAJOR && found->minor >= LITERT_MIN_MINOR &&
          found->size >= sizeof *runtime) ||
         fail(failure,
              "this LiteRT's accelerator interface has version %u.%u, and nnapi-shim knows only "
              "%d.%d and later %d.x; use Interpreter with the delegate",
              found->major, found->minor, LITERT_MAJOR, LITERT_MIN_MINOR, LITERT_MAJOR);
}

static const char* find_options(const litert_runtime* runtime, void* environment) {
  void* options;
  litert_any value;
  const bool is_ours =
      runtime->get_environment_options(environment, &options) == 0 &&
      runtime->get_environment_option(options, LITERT_OPTION_DISPATCH_FOLDER, &value) == 0 &&
      value.type == LITERT_ANY_STRING &&
      strncmp(value.string, OPTIONS_MARK "\n", sizeof OPTIONS_MARK) == 0;
  return is_ours ? value.string + sizeof OPTIONS_MARK : "";
}

// 0 if the CPU options give none. In LiteRT 2.3 the TfLiteContext says 1 whatever they give, and
// they go by XNNPACK's name.
static int find_thread_count(const litert_runtime* runtime, void* options) {
  void* groups;
  const char* toml;
  if (runtime->get_option_groups(options, &groups) != 0 || groups == NULL ||
      (runtime->find_option_group(groups, "cpu_options", &toml) != 0 &&
       runtime->find_option_group(groups, "xnnpack", &toml) != 0)) {
    return 0;
  }
  int count = 0;
  for (const char* line = toml; line != NULL; line = strchr(line + 1, '\n')) {
    if (*line == '\0' || sscanf(line, " num_threads = %d", &count) == 1) break;
  }
  return count < 0 ? 0 : count < MAX_THREADS ? count : MAX_THREADS;
}

// Cuts `lines` up in place.
static TfLiteDelegate* create_from(char* lines, delegate_failure* failure) {
  const char *keys[MAX_OPTIONS], *values[MAX_OPTIONS];
  size_t count = 0;
  for (char* line; (line = strtok_r(lines, "\n", &lines)) != NULL; count++) {
    if (count == MAX_OPTIONS || strchr(line, '=') == NULL) {
      fail(failure, "options must be at most %d lines of KEY=VALUE, not \"%s\"", MAX_OPTIONS, line);
      return NULL;
    }
    keys[count] = strsep(&line, "=");
    values[count] = line;
  }
  return delegate_create(keys, values, count, failure);
}

static bool wrap(const litert_runtime* runtime, void* environment, void* options, void** wrapper,
                 delegate_failure* failure) {
  char* lines;  // Of two for one key, the later counts.
  if (asprintf(&lines, "num_threads=%d\n%s", find_thread_count(runtime, options),
               find_options(runtime, environment)) < 0) {
    return fail(failure, "out of memory");
  }
  TfLiteDelegate* delegate = create_from(lines, failure);
  free(lines);
  if (delegate == NULL) return false;
  if (runtime->wrap_delegate(delegate, delegate_destroy, wrapper) == 0) return true;
  delegate_destroy(delegate);
  return fail(failure, "LiteRT would not take the delegate");
}

static int create_delegate(const litert_runtime* runtime, void* environment, void* accelerator,
                           void* options, void** wrapper) {
  (void)accelerator;
  *wrapper = NULL;
  if (probe != NULL) {
    if (is_known(runtime, probe)) probe->text[0] = '\0';
    return 0;
  }
  delegate_failure failure = {0};
  if (is_known(runtime, &failure) && wrap(runtime, environment, options, wrapper, &failure))
    return 0;
  // The host passes on nothing but the code.
  const shim_private* library = open_runtime(&failure);
  if (library != NULL) library->shim_log(SHIM_LOG_ERROR, failure.text);
  return LITERT_RUNTIME_FAILURE;
}

static int get_name(void* accelerator, const char** name) {
  (void)accelerator;
  *name = "nnapi-shim";
  return 0;
}

static int get_version(void* accelerator, int version[3]) {
  (void)accelerator;
  memcpy(version, (int[]){1, 0, 0}, sizeof(int[3]));
  return 0;
}

// Whatever the device, tensors are in the host's memory. A plug-in that says NPU is skipped.
static int get_hardware(void* accelerator, int* hardware) {
  (void)accelerator;
  *hardware = LITERT_HARDWARE_CPU;
  return 0;
}

static int needs_its_hardware_requested(void* accelerator, bool* answer) {
  (void)accelerator;
  *answer = false;
  return 0;
}

EXPORT const litert_accelerator LiteRtAcceleratorImpl = {
    .header = {.size = sizeof LiteRtAcceleratorImpl, .major = LITERT_MAJOR},
    .get_name = get_name,
    .get_version = get_version,
    .get_hardware = get_hardware,
    .needs_its_hardware_requested = needs_its_hardware_requested,
    .create_delegate = create_delegate,
    .buffer_handlers.header = {.size = sizeof LiteRtAcceleratorImpl.buffer_handlers,
                               .major = LITERT_MAJOR},
};
