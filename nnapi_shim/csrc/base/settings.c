#include "nnapi_shim/csrc/base/settings.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "kernels_c/cores.h"
#include "kernels_c/kernel.h"
#include "kernels_c/pool.h"

#define INDEX_AMONG(text, ...) index_among(text, (const char*[]){__VA_ARGS__, NULL})

static int index_among(const char* text, const char* const* choices) {
  for (int i = 0; choices[i] != NULL; i++) {
    if (strcasecmp(text, choices[i]) == 0) return i;
  }
  return -1;
}

// An empty variable counts as unset.
static const char* variable(const char* name) {
  const char* value = secure_getenv(name);
  return value != NULL && *value != '\0' ? value : NULL;
}

static bool means_off(const char* text) {
  return INDEX_AMONG(text, "0", "off", "no", "false") >= 0;
}

uint32_t shim_setting_threads(void) {
  const char* text = variable("NNAPI_SHIM_THREADS");
  const long threads = text == NULL ? 0 : strtol(text, NULL, 10);
  return threads > 0 ? (uint32_t)nk_min(threads, NK_MAX_THREADS) : nk_usable_cores();
}

nk_isa shim_setting_isa(void) {
  const char* text = variable("NNAPI_SHIM_ISA");
  const int asked =
      text == NULL ? -1 : INDEX_AMONG(text, "portable", "avx2", "avxvnni", "avx512", "amx");
  // "neon" sets no limit: it has the dot product wherever the CPU does.
  return nk_detect_isa(asked < 0 ? NK_ISA_NEON_DOT : (nk_isa)asked);
}

shim_log_level shim_setting_log(void) {
  const char* text = variable("NNAPI_SHIM_LOG");
  if (text == NULL) return SHIM_LOG_ERROR;
  if (means_off(text)) return SHIM_LOG_OFF;
  const int level = INDEX_AMONG(text, "off", "error", "info", "debug");
  return level < 0 ? SHIM_LOG_INFO : (shim_log_level)level;
}

bool shim_setting_lenient(void) {
  const char* text = variable("NNAPI_SHIM_LENIENT");
  return text != NULL && !means_off(text);
}

const char* shim_setting_python(void) { return variable("NNAPI_SHIM_PYTHON"); }

const char* shim_setting_drivers(void) { return variable("NNAPI_SHIM_DRIVERS"); }

const char* shim_setting_device(void) { return variable("NNAPI_SHIM_DEVICE"); }

const char* shim_setting_schedule(void) { return variable("NNAPI_SHIM_SCHEDULE"); }

const char* shim_setting_cache_dir(void) { return variable("NNAPI_SHIM_CACHE_DIR"); }

static unsigned cpu_model(void) {
  unsigned model = 0;
#ifdef __x86_64__
  unsigned unused;
  __get_cpuid(1, &model, &unused, &unused, &unused);
#endif
  return model;
}

void shim_digest_settings(shim_digest* digest) {
  const long numbers[] = {shim_setting_isa(), cpu_model(), sysconf(_SC_LEVEL2_CACHE_SIZE),
                          shim_setting_lenient()};
  shim_digest_add(digest, numbers, sizeof numbers);
  const char* texts[] = {shim_setting_drivers(), shim_setting_device(), shim_setting_schedule()};
  for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
    shim_digest_add(digest, texts[i], texts[i] ? strlen(texts[i]) : 0);
  }
}
