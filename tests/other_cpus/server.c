// Runs the library's kernels and plans for remote.py, which gives the protocol.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernels_c/float_mode.h"
#include "nnapi_shim/csrc/bridge/private.h"

enum { LIST, CALL, RUN };

static const shim_private* runtime;

static void receive(void* to, size_t size) {
  if (fread(to, 1, size, stdin) != size) exit(0);
}

static int64_t receive_number(void) {
  int64_t number;
  receive(&number, sizeof number);
  return number;
}

static void send_number(int64_t number) { fwrite(&number, sizeof number, 1, stdout); }

static void send_bytes(const void* bytes, int64_t size) {
  send_number(size);
  if (size > 0) fwrite(bytes, 1, size, stdout);
}

static void send_text(const char* text) { send_bytes(text, text == NULL ? 0 : strlen(text)); }

// Each lies against an unmapped page, so that touching one byte too many is a crash.
typedef struct {
  int64_t count;
  void** data;  // NULL for an absent one.
  int64_t* sizes;
} buffers;

static size_t whole_pages(size_t size) { return size + -size % getpagesize(); }

static buffers receive_buffers(void) {
  static bool at_end;
  const int64_t count = receive_number();
  const buffers b = {count, calloc(count + 1, sizeof(void*)), calloc(count + 1, sizeof(int64_t))};
  for (int64_t i = 0; i < count; i++) {
    const int64_t size = b.sizes[i] = receive_number(), page = getpagesize();
    if (size < 0) continue;
    char* start = mmap(NULL, whole_pages(size) + 2 * page, 0, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) abort();
    mprotect(start += page, whole_pages(size), PROT_READ | PROT_WRITE);
    receive(b.data[i] = start + (at_end ? whole_pages(size) - size : 0), size);
  }
  at_end = !at_end;
  return b;
}

static void send_back(buffers b) {
  for (int64_t i = 0; i < b.count; i++) send_bytes(b.data[i], b.sizes[i]);
}

static void free_buffers(buffers b) {
  const uintptr_t page = getpagesize();
  for (int64_t i = 0; i < b.count; i++) {
    if (b.data[i] == NULL) continue;
    munmap((void*)((uintptr_t)b.data[i] / page * page - page), whole_pages(b.sizes[i]) + 2 * page);
  }
  free(b.data);
  free(b.sizes);
}

static void list_kernels(void) {
  const nk_kernel* kernel;
  for (size_t i = 0; (kernel = runtime->nk_kernel_at(i)) != NULL; i++) {
    if (runtime->nk_detect_isa(kernel->isa) != kernel->isa) continue;
    send_text(kernel->name);
    const int64_t facts[] = {i, kernel->isa, kernel->params_size, kernel->tile_rows,
                             kernel->tile_channels};
    fwrite(facts, sizeof facts, 1, stdout);
  }
  send_text(NULL);
}

static void call_kernel(void) {
  const nk_kernel* kernel = runtime->nk_kernel_at(receive_number());
  nk_range range;
  receive(&range, sizeof range);
  const buffers b = receive_buffers();  // The parameters come first.
  nk_enter_kernel_float_mode(false);
  const nk_status status = kernel->function(b.data[0], b.data + 1, &range);
  send_text(status == NK_STATUS_OK ? NULL : runtime->nk_status_text(status));
  send_back(b);
  free_buffers(b);
}

static shim_plan* receive_plan(void) {
  const buffers b = receive_buffers();  // The image comes first.
  shim_blob* constants[b.count];
  for (int64_t i = 1; i < b.count; i++) {
    constants[i] = runtime->shim_blob_create(b.sizes[i]);
    memcpy(runtime->shim_blob_data(constants[i]), b.data[i], b.sizes[i]);
  }
  shim_plan* plan = runtime->shim_plan_load(b.data[0], b.sizes[0], constants + 1, b.count - 1);
  for (int64_t i = 1; i < b.count; i++) runtime->shim_blob_release(constants[i]);
  free_buffers(b);
  return plan;
}

static void run_plan(shim_workspaces* workspaces) {
  const int64_t loop_timeout_ns = receive_number(), input_count = receive_number();
  shim_plan* plan = receive_plan();
  const buffers b = receive_buffers();
  const shim_run_request request = {.inputs = (const void* const*)b.data,
                                    .outputs = b.data + input_count,
                                    .loop_timeout_ns = loop_timeout_ns};
  const shim_run_result result = runtime->shim_plan_run(plan, workspaces, &request);
  send_text(result.where);
  send_text(result.cause);
  send_back(b);
  free_buffers(b);
  runtime->shim_plan_release(plan);
}

int main(void) {
  runtime = nnapi_shim_private();
  for (shim_workspaces* workspaces = runtime->shim_workspaces_create();; fflush(stdout)) {
    const int64_t request = receive_number();
    if (request == LIST) list_kernels();
    if (request == CALL) call_kernel();
    if (request == RUN) run_plan(workspaces);
  }
}
