// Tensor cores and background copies, in plain C++.
#pragma once

// A copy lands only when it is awaited, so that a kernel which reads it sooner gets wrong results.
struct pending_copy {
  void* shared;
  char bytes[16];
  int size, group;
};

struct copy_queue {
  pending_copy copies[512];
  int count, groups;
  bool has_unpublished;  // See ptx_warpgroup.cuh.
};

INLINE copy_queue* own_copies(void) {
  static copy_queue queues[8][THREADS];  // The blocks of a cluster run together.
  return &queues[blockIdx.x % 8][threadIdx.x];
}

INLINE void start_copy(void* shared, const void* global, int bytes, bool present,
                       bool /* streamed */) {
  copy_queue* queue = own_copies();
  if (((uint64_t)shared | (uint64_t)global) % bytes || queue->count == 512)
    emulator_fail("a copy is misaligned, or one too many");
  pending_copy* copy = &queue->copies[queue->count++];
  *copy = {shared, {0}, bytes, queue->groups};
  if (present) __builtin_memcpy(copy->bytes, global, bytes);
  __builtin_memset(shared, 0xff, bytes);
}

INLINE void group_copies(void) { own_copies()->groups++; }

INLINE void AWAIT_COPIES(int but) {
  copy_queue* queue = own_copies();
  int left = 0;
  for (int i = 0; i < queue->count; i++) {
    const pending_copy copy = queue->copies[i];
    if (copy.group < queue->groups - but) {
      __builtin_memcpy(copy.shared, copy.bytes, copy.size);
      queue->has_unpublished = true;
    } else {
      queue->copies[left++] = copy;
    }
  }
  queue->count = left;
}

static void load_fragments(uint32_t words[4], const void* shared) {
  if ((uint64_t)shared % 16) emulator_fail("a fragment is misaligned");
  const int lane = threadIdx.x % WARP;
  void* const* lines = emulator_gather(shared);
  for (int i = 0; i < 4; i++)
    __builtin_memcpy(&words[i], (char*)lines[8 * i + lane / 4] + lane % 4 * 4, 4);
  __syncwarp();
}

static void load_transposed_fragments(uint32_t words[4], const void* shared) {
  if ((uint64_t)shared % 16) emulator_fail("a fragment is misaligned");
  const int g = threadIdx.x % WARP / 4, t = threadIdx.x % 4;
  const half_bits* const* lines = (const half_bits* const*)emulator_gather(shared);
  for (int i = 0; i < 4; i++)
    words[i] = lines[8 * i + 2 * t][g] | (uint32_t)lines[8 * i + 2 * t + 1][g] << 16;
  __syncwarp();
}

// `dot` multiplies the elements of two words.
template <typename Sum, typename Dot>
static void multiply_words(Sum sums[4], const uint32_t a[4], const uint32_t b[2], Dot dot) {
  const uint32_t mine[6] = {a[0], a[1], a[2], a[3], b[0], b[1]};
  const int g = threadIdx.x % WARP / 4, t = threadIdx.x % 4;
  const uint32_t* const* all = (const uint32_t* const*)emulator_gather(mine);
  for (int i = 0; i < 4; i++) {
    decltype(dot(0, 0)) sum = sums[i];
    for (int k = 0; k < 8; k++) {
      sum +=
          dot(all[4 * g + k % 4][i / 2 + k / 4 * 2], all[4 * (2 * t + i % 2) + k % 4][4 + k / 4]);
    }
    sums[i] = sum;
  }
  __syncwarp();
}

INLINE void multiply_tf32(float sums[4], const uint32_t a[4], const uint32_t b[2]) {
  multiply_words(sums, a, b, [](uint32_t x, uint32_t y) {
    return (double)__uint_as_float(x & 0xffffe000) * __uint_as_float(y & 0xffffe000);
  });
}

INLINE void multiply_half(float sums[4], const uint32_t a[4], const uint32_t b[2]) {
  multiply_words(sums, a, b, [](uint32_t x, uint32_t y) {
    return (double)half_to_float(x) * half_to_float(y) +
           half_to_float(x >> 16) * half_to_float(y >> 16);
  });
}

INLINE void multiply_int8(int32_t sums[4], const uint32_t a[4], const uint32_t b[2]) {
  multiply_words(sums, a, b, [](uint32_t x, uint32_t y) {
    uint32_t sum = 0;
    for (int bit = 0; bit < 32; bit += 8) sum += (int8_t)(x >> bit) * (int8_t)(y >> bit);
    return sum;
  });
}
