// Brings stretches of keys and values to shared memory, where they lie as they did in the caches.
#pragma once

// A line holds the elements of a key or, if transposed, one element of each key. Lines are `stride`
// elements apart in the cache, and `pitch` in shared memory. One copy moves a `run` of elements.
typedef struct {
  uint32_t element_bytes, depth, run, stride, pitch;
  bool is_transposed;
} cache_layout;

// The threads of a layer do this together. They fill the stretch up to whole squares with zeros.
INLINE void start_stretch(void* target, const void* source, cache_layout of, uint32_t first,
                          uint32_t keys) {
  const uint32_t padded = WHOLE(of.depth, SIDE) * SIDE, size = of.run * of.element_bytes;
  const uint32_t lines = of.is_transposed ? padded : STRETCH;
  const uint32_t runs = padded * STRETCH / lines / of.run, thread = threadIdx.x % LAYER_THREADS;
#pragma unroll 4
  for (uint32_t item = 0; item < lines * runs; item += LAYER_THREADS) {
    const bool keeps_place = LAYER_THREADS % runs == 0;
    const uint32_t line = keeps_place ? thread / runs + item / runs : (thread + item) / runs;
    const uint32_t place = (keeps_place ? thread : thread + item) % runs * of.run;
    if (lines * runs % LAYER_THREADS && line >= lines) break;
    const uint32_t key = first + (of.is_transposed ? place : line);
    const uint32_t depth = of.is_transposed ? line : place;
    const bool present = (!IS_RAGGED || key < keys) && (padded == of.depth || depth < of.depth);
    const uint32_t index = of.is_transposed ? depth * of.stride + key : key * of.stride + depth;
    const char* from = (const char*)source + (present ? index : 0) * of.element_bytes;
    char* to = (char*)target + (line * of.pitch + place) * of.element_bytes;
    if (size == 2) *(half_bits*)to = present ? *(const half_bits*)from : 0;
    if (size > 2) start_copy(to, from, size, present, true);
  }
}
