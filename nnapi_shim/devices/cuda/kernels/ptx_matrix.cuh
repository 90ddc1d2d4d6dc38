// Tensor cores, and the copies that feed them.
//
// Whatever the type, a warp multiplies 16 rows by 8 columns over 32 bytes of depth. Lane 4g + t has
// word t of each 16 bytes. a[0] and a[2] are of row g, and a[1] and a[3] of row g + 8; b[0] and
// b[1] are of column g. Its sums are those of columns 2t and 2t + 1, in row g and then in row g
// + 8.
#pragma once

INLINE uint32_t shared_address(const void* shared) {
  return (uint32_t)__cvta_generic_to_shared(shared);
}

// Starts to copy 4, 8 or 16 bytes to shared memory, or zeros if the source is not `present`.
// Only 16 can be `streamed`, that is, not kept in L1.
INLINE void start_copy(void* shared, const void* global, int bytes, bool present, bool streamed) {
#if __CUDA_ARCH__ >= 800
#define COPY(cache, size)                                            \
  asm volatile("cp.async." cache ".shared.global [%0], [%1], " #size \
               ", %2;" ::"r"(shared_address(shared)),                \
               "l"(global), "r"(present ? size : 0)                  \
               : "memory")
  if (bytes == 4) COPY("ca", 4);
  if (bytes == 8) COPY("ca", 8);
  if (bytes == 16 && !streamed) COPY("ca", 16);
  if (bytes == 16 && streamed) COPY("cg", 16);
#else
#define COPY(type) *(type*)shared = present ? *(const type*)global : type()
  if (bytes == 4) COPY(uint32_t);
  if (bytes == 8) COPY(uint2);
  if (bytes == 16) COPY(uint4);
#endif
#undef COPY
}

// Makes a group of the copies that this thread has started since the last group.
INLINE void group_copies(void) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all of this thread's groups but the latest few.
#if __CUDA_ARCH__ >= 800
#define AWAIT_COPIES(but) asm volatile("cp.async.wait_group %0;" ::"n"(but) : "memory")
#else
#define AWAIT_COPIES(but)
#endif

// Lanes 8i to 8i + 7 each point at 16 bytes. words[i] of lane 4g + t is word t at lane 8i + g.
INLINE void load_fragments(uint32_t words[4], const void* shared) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(shared))
               : "memory");
}

// Likewise, but each 8 x 8 halves are transposed: words[i] has half g at lanes 8i + 2t and the
// next.
INLINE void load_transposed_fragments(uint32_t words[4], const void* shared) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(shared))
               : "memory");
}

#if __CUDA_ARCH__ >= 800

#define MULTIPLY(form, constraint)                                                                \
  asm("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : constraint(sums[0]), constraint(sums[1]), constraint(sums[2]), constraint(sums[3])        \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

// Of floats without their last 13 bits. PTX leaves the sums' rounding open; Hopper truncates.
INLINE void multiply_tf32(float sums[4], const uint32_t a[4], const uint32_t b[2]) {
  MULTIPLY("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
}

INLINE void multiply_half(float sums[4], const uint32_t a[4], const uint32_t b[2]) {
  MULTIPLY("m16n8k16.row.col.f32.f16.f16.f32", "+f");
}

INLINE void multiply_int8(int32_t sums[4], const uint32_t a[4], const uint32_t b[2]) {
  MULTIPLY("m16n8k32.row.col.s32.s8.s8.s32", "+r");
}

#undef MULTIPLY

#else  // Turing's instructions are a half or a quarter of those.

INLINE void multiply_half(float sums[4], const uint32_t a[4], const uint32_t b[2]) {
#pragma unroll
  for (int k = 0; k < 2; k++) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * k]), "r"(a[2 * k + 1]), "r"(b[k]));
  }
}

INLINE void multiply_int8(int32_t sums[4], const uint32_t a[4], const uint32_t b[2]) {
#pragma unroll
  for (int i = 0; i < 4; i++) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+r"(sums[i % 2 * 2]), "+r"(sums[i % 2 * 2 + 1])
        : "r"(a[i]), "r"(b[i / 2]));
  }
}

#endif
