// Moves a run's tensors over the bus. The caller's memory is pageable, so each goes by way of the
// pinned block. A large one goes in waves: the host copies one while the copy engine moves another.
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "kernels_c/kernel.h"
#include "kernels_c/pool.h"
#include "nnapi_shim/csrc/cuda/workspace.h"

// The pool shares a copy of several pieces.
enum { WAVE_BYTES = 2 << 20, PIECE_BYTES = 64 << 10, SHARED_BYTES = 4 * PIECE_BYTES };

typedef struct {
  char* target;
  const char* source;
  size_t size;
  bool for_copy_engine;  // Which reads main memory a third faster than lines left in our caches.
} host_copy;

// Copies whole vectors to an aligned target, past the caches. Returns how many bytes those were.
static size_t stream_vectors(char* target, const char* source, size_t size) {
#ifdef __SSE2__
  const size_t count = size / sizeof(__m128i);
  for (size_t i = 0; i < count; i++) {
    _mm_stream_si128((__m128i*)target + i, _mm_loadu_si128((const __m128i_u*)source + i));
  }
  _mm_sfence();
  return count * sizeof(__m128i);
#else
  (void)target, (void)source, (void)size;
  return 0;
#endif
}

static void copy_range(const host_copy* copy, size_t start, size_t end) {
  if (copy->for_copy_engine) {
    start += stream_vectors(copy->target + start, copy->source + start, end - start);
  }
  memcpy(copy->target + start, copy->source + start, end - start);
}

static void copy_piece(void* context, uint32_t piece, __attribute__((unused)) uint32_t thread) {
  const host_copy* copy = context;
  const size_t start = (size_t)piece * PIECE_BYTES;
  copy_range(copy, start, nk_min(start + PIECE_BYTES, copy->size));
}

static void copy_on_host(const shim_gpu_request* request, host_copy copy) {
  if (copy.size >= SHARED_BYTES && request->holds_pool(request->context)) {
    nk_pool_run(copy_piece, &copy, nk_ceil_div(copy.size, PIECE_BYTES));
  } else {
    copy_range(&copy, 0, copy.size);
  }
}

// A transfer with its addresses.
typedef struct {
  shim_gpu_operand operand;
  char *pinned, *place;
  size_t size;  // 0 if nothing moves.
  bool by_launch;
} route;

static route route_of(const shim_gpu_workspace* workspace, const shim_gpu_graph* graph,
                      const shim_gpu_request* request, uint32_t i) {
  const shim_gpu_route* chosen = &graph->routes[i];
  const shim_gpu_transfer* transfer = &workspace->tables->transfers[i];
  size_t size = chosen->way == SHIM_WAY_IN_PLACE ? 0 : transfer->size;
  if (transfer->unit_size > 0) size = transfer->unit_size * request->extents[transfer->extent];
  return (route){workspace->operands[i], chosen->pinned, chosen->place, size,
                 chosen->way == SHIM_WAY_BY_LAUNCH};
}

static size_t wave_at(const route* way, size_t start) {
  return nk_min(WAVE_BYTES, way->size - start);
}

static cu_result upload(cu_stream* stream, const shim_gpu_request* request, const route* way) {
  const char* data = way->operand.data;
  if (way->operand.is_on_gpu) return cu.cuMemcpyAsync(way->place, data, way->size, stream);
  for (size_t at = 0; at < way->size; at += WAVE_BYTES) {
    const size_t size = wave_at(way, at);
    copy_on_host(request, (host_copy){way->pinned + at, data + at, size, !way->by_launch});
    if (!way->by_launch) CU_TRY(cu.cuMemcpyAsync(way->place + at, way->pinned + at, size, stream));
  }
  return CU_SUCCESS;
}

static cu_result fetch_wave(cu_stream* stream, const route* way, size_t at) {
  if (way->by_launch || at >= way->size) return CU_SUCCESS;
  return cu.cuMemcpyAsync(way->pinned + at, way->place + at, wave_at(way, at), stream);
}

static cu_result begin_download(cu_stream* stream, const route* way) {
  if (!way->operand.is_on_gpu) return fetch_wave(stream, way, 0);
  return cu.cuMemcpyAsync(way->operand.data, way->place, way->size, stream);
}

// The first wave has arrived.
static cu_result end_download(cu_stream* stream, const shim_gpu_request* request,
                              const route* way) {
  for (size_t at = 0; !way->operand.is_on_gpu && at < way->size; at += WAVE_BYTES) {
    if (at > 0) CU_TRY(cu.cuStreamSynchronize(stream));
    CU_TRY(fetch_wave(stream, way, at + WAVE_BYTES));
    char* data = way->operand.data + at;
    copy_on_host(request, (host_copy){data, way->pinned + at, wave_at(way, at), false});
  }
  return CU_SUCCESS;
}

static cu_result run(shim_gpu_workspace* workspace, shim_graph_kind kind,
                     const shim_gpu_request* request) {
  const uint32_t uploads = workspace->tables->header->upload_count;
  const uint32_t end =
      kind == SHIM_GRAPH_RUN ? shim_gpu_transfer_count(workspace->tables) : uploads;
  const shim_gpu_graph* graph;
  CU_TRY(shim_gpu_workspace_graph(workspace, kind, &graph));
  for (uint32_t i = 0; i < uploads; i++) {
    const route way = route_of(workspace, graph, request, i);
    if (way.size > 0) CU_TRY(upload(workspace->stream, request, &way));
  }
  CU_TRY(cu.cuGraphLaunch(graph->executable, workspace->stream));
  for (uint32_t i = uploads; i < end; i++) {
    const route way = route_of(workspace, graph, request, i);
    if (way.size > 0) CU_TRY(begin_download(workspace->stream, &way));
  }
  CU_TRY(cu.cuStreamSynchronize(workspace->stream));
  for (uint32_t i = uploads; i < end; i++) {
    const route way = route_of(workspace, graph, request, i);
    CU_TRY(end_download(workspace->stream, request, &way));
  }
  return CU_SUCCESS;
}

cu_result shim_gpu_workspace_run(shim_gpu_workspace* workspace, shim_graph_kind kind,
                                 const shim_gpu_request* request) {
  const cu_result result = run(workspace, kind, request);
  if (result != CU_SUCCESS) cu.cuStreamSynchronize(workspace->stream);
  return result;
}
