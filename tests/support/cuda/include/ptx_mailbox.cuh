// The twin of kernels/ptx_mailbox.cuh.
#pragma once

typedef struct {
  int32_t missing;  // Bytes. Below zero if they have come before they were announced.
  uint16_t is_announced, round;
} mailbox;

INLINE void* cluster_peer(const void* shared, uint32_t rank) {
  return emulator_shared_of(rank) + ((const char*)shared - shared_memory());
}

INLINE void mailbox_count(mailbox* box, int32_t bytes) {
  box->missing += bytes;
  if (box->is_announced && !box->missing) *box = {0, false, (uint16_t)(box->round + 1)};
}

INLINE void mailbox_open(mailbox* box) { *box = {}; }

INLINE void mailbox_expect(mailbox* box, uint32_t bytes) {
  if (box->is_announced) emulator_fail("a mailbox's round is announced twice");
  box->is_announced = true;
  mailbox_count(box, bytes);
}

INLINE void mailbox_send(mailbox* box, uint32_t rank, void* place, uint32_t word) {
  *(uint32_t*)cluster_peer(place, rank) = word;
  mailbox_count((mailbox*)cluster_peer(box, rank), -4);
}

INLINE void mailbox_send_floats(mailbox* box, uint32_t rank, void* place, const float values[4]) {
  *(float4*)cluster_peer(place, rank) = {values[0], values[1], values[2], values[3]};
  mailbox_count((mailbox*)cluster_peer(box, rank), -16);
}

INLINE void mailbox_await(mailbox* box, uint32_t round) {
  while (box->round == (uint16_t)round) emulator_yield();
  if (box->round != (uint16_t)(round + 1)) emulator_fail("a thread has missed a mailbox's round");
}
