#include "nnapi_shim/csrc/api/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "nnapi_shim/csrc/api/memory_desc.h"
#include "nnapi_shim/csrc/api/shape.h"
#include "nnapi_shim/csrc/base/refusal.h"
#include "nnapi_shim/csrc/python/entry.h"

int shim_memory_check_region(const ANeuralNetworksMemory* memory, size_t offset, size_t length) {
  if (offset == 0 && length == 0) return SHIM_REFUSE(BAD_DATA, "the region's length is 0");
  if (offset <= memory->size && length <= memory->size - offset) return SHIM_OK;
  return SHIM_REFUSE(BAD_DATA, "%zu bytes at offset %zu do not lie within a memory of %zu bytes",
                     length, offset, memory->size);
}

void shim_memory_note_write(const ANeuralNetworksMemory* memory, bool succeeded) {
  if (memory->descriptor != NULL) ((ANeuralNetworksMemory*)memory)->initialized = succeeded;
}

int shim_memory_use(const ANeuralNetworksMemory* memory, bool for_writing, void** on_gpu) {
  shim_mirror* mirror = (shim_mirror*)&memory->mirror;
  if (on_gpu == NULL) return shim_check_run(shim_mirror_use_on_host(mirror, for_writing));
  SHIM_TRY(shim_check_run(shim_mirror_use_on_gpu(mirror, for_writing)));
  *on_gpu = mirror->on_gpu;
  return SHIM_OK;
}

static int synchronize(const ANeuralNetworksMemory* memory, uint64_t phase, bool for_writing) {
  if (!memory->is_dma_buf) return SHIM_OK;
  struct dma_buf_sync request = {phase | (for_writing ? DMA_BUF_SYNC_RW : DMA_BUF_SYNC_READ)};
  while (ioctl(memory->dma_buf, DMA_BUF_IOCTL_SYNC, &request) != 0) {
    if (errno == EINTR || errno == EAGAIN) continue;
    return SHIM_REFUSE(OP_FAILED, "cannot synchronise a dma-buf: %s", strerror(errno));
  }
  return SHIM_OK;
}

int shim_memory_begin_access(const ANeuralNetworksMemory* memory, bool for_writing) {
  return synchronize(memory, DMA_BUF_SYNC_START, for_writing);
}

int shim_memory_end_access(const ANeuralNetworksMemory* memory, bool for_writing) {
  return synchronize(memory, DMA_BUF_SYNC_END, for_writing);
}

static size_t past_page_start(uintptr_t position) { return position % sysconf(_SC_PAGESIZE); }

static void clean_up(void* object) {
  ANeuralNetworksMemory* memory = object;
  if (memory->tensor == NULL && memory->data != NULL) {
    const size_t lead = past_page_start((uintptr_t)memory->data);
    munmap(memory->data - lead, lead + memory->size);
  }
  if (memory->is_dma_buf) close(memory->dma_buf);
  shim_mirror_free(&memory->mirror);
  shim_blob_release(memory->tensor);
  shim_release(memory->descriptor);
}

void ANeuralNetworksMemory_free(ANeuralNetworksMemory* memory) { shim_release(memory); }

// Creating

static int check_file(int fd, size_t size, size_t offset) {
  struct stat file;
  if (fstat(fd, &file) != 0) return SHIM_REFUSE(BAD_DATA, "%d is not an open file descriptor", fd);
  if (size == 0) return SHIM_REFUSE(BAD_DATA, "the size is 0");
  // Touching a mapping beyond the end of its file would kill the host with SIGBUS.
  const size_t limit = S_ISREG(file.st_mode) ? (size_t)file.st_size : PTRDIFF_MAX;
  if (offset <= limit && size <= limit - offset) return SHIM_OK;
  return SHIM_REFUSE(BAD_DATA, "%zu bytes at offset %zu do not lie within a file of %zu bytes",
                     size, offset, (size_t)file.st_size);
}

// The mapping outlives the caller's descriptor, so only a dma-buf needs one of ours.
static int keep_dma_buf(ANeuralNetworksMemory* memory, int fd) {
  struct statfs system;
  if (fstatfs(fd, &system) != 0 || system.f_type != DMA_BUF_MAGIC) return SHIM_OK;
  memory->dma_buf = fcntl(fd, F_DUPFD_CLOEXEC, 0);
  memory->is_dma_buf = memory->dma_buf >= 0;
  if (memory->is_dma_buf) return SHIM_OK;
  return SHIM_REFUSE(OP_FAILED, "cannot duplicate descriptor %d: %s", fd, strerror(errno));
}

int shim_memory_map(size_t size, int protect, int fd, size_t offset,
                    ANeuralNetworksMemory** memory) {
  SHIM_TRY(check_file(fd, size, offset));
  ANeuralNetworksMemory* created = shim_object_create(sizeof *created, clean_up);
  if (created == NULL) return ANEURALNETWORKS_OUT_OF_MEMORY;

  // Always readable, as kernels may read back what they have written.
  const int protection = PROT_READ | (protect & PROT_WRITE);
  const size_t lead = past_page_start(offset);
  char* pages = mmap(NULL, lead + size, protection, MAP_SHARED, fd, (off_t)(offset - lead));
  if (pages == MAP_FAILED) {
    const int code = errno == ENOMEM ? ANEURALNETWORKS_OUT_OF_MEMORY : ANEURALNETWORKS_UNMAPPABLE;
    const int result = shim_refuse(code, "cannot map descriptor %d: %s", fd, strerror(errno));
    shim_release(created);
    return result;
  }
  created->data = pages + lead;
  created->size = size;
  created->writable = protect & PROT_WRITE;
  created->initialized = true;
  const int result = keep_dma_buf(created, fd);
  if (result == SHIM_OK) *memory = created;
  if (result != SHIM_OK) shim_release(created);
  return result;
}

int ANeuralNetworksMemory_createFromFd(size_t size, int protect, int fd, size_t offset,
                                       ANeuralNetworksMemory** memory) {
  SHIM_REQUIRE(memory);
  *memory = NULL;
  return shim_memory_map(size, protect, fd, offset, memory);
}

static int create_tensor(size_t size, ANeuralNetworksMemory** memory) {
  ANeuralNetworksMemory* created = shim_object_create(sizeof *created, clean_up);
  if (created == NULL) return ANEURALNETWORKS_OUT_OF_MEMORY;
  if ((created->tensor = shim_blob_create(size)) == NULL) {
    shim_release(created);
    return SHIM_REFUSE(OUT_OF_MEMORY, "no memory for %zu bytes", size);
  }
  created->mirror.on_host = created->data = shim_blob_data(created->tensor);
  created->mirror.size = created->size = size;
  created->writable = true;
  *memory = created;
  return SHIM_OK;
}

int ANeuralNetworksMemory_createFromDesc(const ANeuralNetworksMemoryDesc* desc,
                                         ANeuralNetworksMemory** memory) {
  if (memory != NULL) *memory = NULL;
  SHIM_REQUIRE(desc, memory);
  if (!desc->finished) return SHIM_REFUSE(BAD_STATE, "the descriptor is not finished");
  const shim_shape* shape = &desc->tensor.shape;
  const uint64_t size = shim_shape_bytes(shape, desc->tensor.element_size);
  if (!shim_shape_is_complete(shape) || size > SHIM_MAX_TENSOR_BYTES) {
    return SHIM_REFUSE(OP_FAILED, "the shape is %s, but a memory needs a known size under 4 GiB",
                       shim_shape_text(shape).text);
  }
  SHIM_TRY(create_tensor(size, memory));
  (*memory)->descriptor = shim_retain(desc);
  return SHIM_OK;
}

int shim_create_state(size_t size, ANeuralNetworksMemory** memory) {
  SHIM_TRY(create_tensor(size, memory));
  (*memory)->initialized = true;
  shim_clear_state(*memory);
  return SHIM_OK;
}

void shim_clear_state(ANeuralNetworksMemory* memory) {
  memory->mirror.freshness = SHIM_FRESH_NOWHERE;
}

// Copying

static int check_copy(const ANeuralNetworksMemory* src, const ANeuralNetworksMemory* dst) {
  if (!src->initialized) return SHIM_REFUSE(BAD_DATA, "the source has not been written");
  if (!dst->writable) return SHIM_REFUSE(BAD_DATA, "the destination is read-only");
  if (src->size != dst->size) {
    return SHIM_REFUSE(BAD_DATA, "the source has %zu bytes and the destination %zu", src->size,
                       dst->size);
  }
  if (src->descriptor == NULL || dst->descriptor == NULL) return SHIM_OK;
  const shim_port *from = &src->descriptor->tensor, *to = &dst->descriptor->tensor;
  if (from->encoding == to->encoding && shim_shape_equals(&from->shape, &to->shape)) return SHIM_OK;
  return SHIM_REFUSE(BAD_DATA, "the source and the destination differ in type or shape");
}

static int copy(const ANeuralNetworksMemory* src, const ANeuralNetworksMemory* dst) {
  SHIM_TRY(check_copy(src, dst));
  SHIM_TRY(shim_memory_use(src, false, NULL));
  SHIM_TRY(shim_memory_use(dst, true, NULL));
  SHIM_TRY(shim_memory_begin_access(src, false));
  int result = shim_memory_begin_access(dst, true);
  if (result == SHIM_OK) {
    memmove(dst->data, src->data, src->size);
    result = shim_memory_end_access(dst, true);
  }
  const int ended = shim_memory_end_access(src, false);
  return result != SHIM_OK ? result : ended;
}

int ANeuralNetworksMemory_copy(const ANeuralNetworksMemory* src, const ANeuralNetworksMemory* dst) {
  SHIM_REQUIRE(src, dst);
  if (src == dst) return SHIM_OK;
  void* paused = shim_python_pause();
  const int result = copy(src, dst);
  shim_python_resume(paused);
  shim_memory_note_write(dst, result == SHIM_OK);
  return result;
}
