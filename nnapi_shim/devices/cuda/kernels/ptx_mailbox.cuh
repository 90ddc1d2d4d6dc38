// Sends words between the blocks of a cluster with no fence on global memory, which a barrier would
// need. A mailbox lies in shared_memory() and counts the bytes that arrive, in rounds. In each
// round one thread of its block must announce how many to expect, before or after they come.
#pragma once

typedef uint64_t mailbox;

INLINE uint32_t mailbox_address(const void* shared) {
  uint32_t address;
  asm("{ .reg .u64 wide; cvta.to.shared.u64 wide, %1; cvt.u32.u64 %0, wide; }"
      : "=r"(address)
      : "l"(shared));
  return address;
}

// A cluster_sync must follow, before anything is sent.
INLINE void mailbox_open(mailbox* box) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(mailbox_address(box)) : "memory");
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

INLINE void mailbox_expect(mailbox* box, uint32_t bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(mailbox_address(box)),
               "r"(bytes)
               : "memory");
}

// Stores the word at the same place in block `rank`, and counts it in that block's mailbox.
INLINE void mailbox_send(mailbox* box, uint32_t rank, void* place, uint32_t word) {
  asm volatile(
      "{ .reg .u32 box, place;"
      "  mapa.shared::cluster.u32 box, %0, %1;"
      "  mapa.shared::cluster.u32 place, %2, %1;"
      "  st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [place], %3, [box]; }" ::"r"(
          mailbox_address(box)),
      "r"(rank), "r"(mailbox_address(place)), "r"(word)
      : "memory");
}

// Likewise for four floats, at a multiple of 16 bytes.
INLINE void mailbox_send_floats(mailbox* box, uint32_t rank, void* place, const float values[4]) {
  asm volatile(
      "{ .reg .u32 box, place;"
      "  mapa.shared::cluster.u32 box, %0, %1;"
      "  mapa.shared::cluster.u32 place, %2, %1;"
      "  st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32"
      "    [place], {%3, %4, %5, %6}, [box]; }" ::"r"(mailbox_address(box)),
      "r"(rank), "r"(mailbox_address(place)), "f"(values[0]), "f"(values[1]), "f"(values[2]),
      "f"(values[3])
      : "memory");
}

// Until all of this round has come. The next round must not be able to end meanwhile.
INLINE void mailbox_await(mailbox* box, uint32_t round) {
  uint32_t is_over;
  do {
    asm volatile(
        "{ .reg .pred over;"
        "  mbarrier.try_wait.parity.relaxed.cluster.shared::cta.b64 over, [%1], %2;"
        "  selp.u32 %0, 1, 0, over; }"
        : "=r"(is_over)
        : "r"(mailbox_address(box)), "r"(round % 2)
        : "memory");
  } while (!is_over);
  // The senders are other blocks, hence the scope. Acquiring all memory would also empty L1.
  asm volatile("fence.acquire.sync_restrict::shared::cluster.cluster;" ::: "memory");
}
