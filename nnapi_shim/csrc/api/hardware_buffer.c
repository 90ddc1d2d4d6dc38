// A hardware buffer is a sealed memfd, and the one ANeuralNetworksMemory that maps it.
#include <android/sharedmem.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "nnapi_shim/csrc/api/memory.h"
#include "nnapi_shim/csrc/base/refusal.h"

struct AHardwareBuffer {
  shim_object object;
  AHardwareBuffer_Desc desc;
  int fd;
  ANeuralNetworksMemory* memory;
};

// Opens a function that answers with an errno, as SHIM_REQUIRE does one of NNAPI's.
#define REQUIRE(...) \
  if (SHIM_BEGIN_CALL(__VA_ARGS__) != SHIM_OK) return -EINVAL
#define REFUSE(error, ...) (SHIM_REFUSE(OP_FAILED, __VA_ARGS__), -(error))

static int refuse_with_errno(const char* action) {
  const int error = errno;
  return REFUSE(error, "cannot %s: %s", action, strerror(error));
}

static const char* format_name(uint32_t format) {
#define CASE(name)                    \
  case AHARDWAREBUFFER_FORMAT_##name: \
    return #name;
  // clang-format off
  switch ((enum AHardwareBuffer_Format)format) {
    CASE(R8G8B8A8_UNORM) CASE(R8G8B8X8_UNORM) CASE(R8G8B8_UNORM) CASE(R5G6B5_UNORM) CASE(BLOB)
    CASE(R16G16B16A16_FLOAT) CASE(Y8Cb8Cr8_420) CASE(R10G10B10A2_UNORM) CASE(D16_UNORM)
    CASE(D24_UNORM) CASE(D24_UNORM_S8_UINT) CASE(D32_FLOAT) CASE(D32_FLOAT_S8_UINT) CASE(S8_UINT)
    CASE(YCbCr_P010) CASE(R8_UNORM)
  }
  // clang-format on
  return "unknown";
}

static int check_description(const AHardwareBuffer_Desc* desc) {
  if (desc->format != AHARDWAREBUFFER_FORMAT_BLOB) {
    return REFUSE(EINVAL, "the format is %s (%#x), and only BLOB is supported",
                  format_name(desc->format), desc->format);
  }
  if (desc->width == 0 || desc->height != 1 || desc->layers != 1) {
    return REFUSE(EINVAL, "a BLOB has a width, one row and one layer, not %u x %u x %u",
                  desc->width, desc->height, desc->layers);
  }
  if (desc->usage & AHARDWAREBUFFER_USAGE_PROTECTED_CONTENT) {
    return REFUSE(EINVAL, "the usage PROTECTED_CONTENT is not supported");
  }
  return desc->rfu0 || desc->rfu1 ? REFUSE(EINVAL, "the reserved fields must be 0") : 0;
}

static void clean_up(void* object) {
  AHardwareBuffer* buffer = object;
  shim_release(buffer->memory);
  close(buffer->fd);
}

// Takes over `fd`, even if it fails.
static int create(const AHardwareBuffer_Desc* desc, int fd, AHardwareBuffer** created) {
  AHardwareBuffer* buffer = shim_object_create(sizeof *buffer, clean_up);
  if (buffer == NULL) return close(fd), -ENOMEM;
  buffer->desc = *desc;
  buffer->desc.stride = desc->width;
  buffer->fd = fd;
  const int result = shim_memory_map(desc->width, PROT_WRITE, fd, 0, &buffer->memory);
  if (result != SHIM_OK) {
    shim_release(buffer);
    return result == ANEURALNETWORKS_OUT_OF_MEMORY ? -ENOMEM : -EINVAL;
  }
  *created = buffer;
  return 0;
}

int AHardwareBuffer_isSupported(const AHardwareBuffer_Desc* desc) {
  const bool was_muted = shim_mute_refusals(true);
  const bool is_supported = desc != NULL && check_description(desc) == 0;
  shim_mute_refusals(was_muted);
  return is_supported;
}

int AHardwareBuffer_allocate(const AHardwareBuffer_Desc* desc, AHardwareBuffer** outBuffer) {
  REQUIRE(desc, outBuffer);
  *outBuffer = NULL;
  SHIM_TRY(check_description(desc));
  const int fd = ASharedMemory_create("AHardwareBuffer", desc->width);
  return fd < 0 ? refuse_with_errno("make shared memory") : create(desc, fd, outBuffer);
}

void AHardwareBuffer_acquire(AHardwareBuffer* buffer) { shim_retain(buffer); }
void AHardwareBuffer_release(AHardwareBuffer* buffer) { shim_release(buffer); }

void AHardwareBuffer_describe(const AHardwareBuffer* buffer, AHardwareBuffer_Desc* outDesc) {
  if (SHIM_BEGIN_CALL(buffer, outDesc) == SHIM_OK) *outDesc = buffer->desc;
}

int AHardwareBuffer_getId(const AHardwareBuffer* buffer, uint64_t* outId) {
  REQUIRE(buffer, outId);
  struct stat file;
  if (fstat(buffer->fd, &file) != 0) return refuse_with_errno("examine the buffer");
  *outId = file.st_ino;
  return 0;
}

// The CPU's access

static int consume_fence(int fence) {
  struct pollfd polled = {.fd = fence, .events = POLLIN};
  TEMP_FAILURE_RETRY(poll(&polled, 1, -1));
  close(fence);
  const bool is_signalled = (polled.revents & (POLLIN | POLLERR)) == POLLIN;
  return is_signalled ? 0 : REFUSE(EINVAL, "the fence has failed, been hung up or is not open");
}

static int lock(AHardwareBuffer* buffer, uint64_t usage, int fence, void** address) {
  if (fence >= 0) SHIM_TRY(consume_fence(fence));
  const uint64_t cpu = AHARDWAREBUFFER_USAGE_CPU_READ_MASK | AHARDWAREBUFFER_USAGE_CPU_WRITE_MASK;
  if (usage & ~cpu) return REFUSE(EINVAL, "the usage may have CPU flags alone");
  if (shim_memory_begin_access(buffer->memory, true) != SHIM_OK) return -EIO;
  *address = buffer->memory->data;
  return 0;
}

int AHardwareBuffer_lock(AHardwareBuffer* buffer, uint64_t usage, int32_t fence,
                         __attribute__((unused)) const ARect* rect, void** outVirtualAddress) {
  REQUIRE(buffer, outVirtualAddress);
  return lock(buffer, usage, fence, outVirtualAddress);
}

int AHardwareBuffer_lockAndGetInfo(AHardwareBuffer* buffer, uint64_t usage, int32_t fence,
                                   __attribute__((unused)) const ARect* rect,
                                   void** outVirtualAddress, int32_t* outBytesPerPixel,
                                   int32_t* outBytesPerStride) {
  REQUIRE(buffer, outVirtualAddress);
  const uint32_t width = buffer->desc.width;
  if (outBytesPerPixel != NULL) *outBytesPerPixel = 1;
  if (outBytesPerStride != NULL) *outBytesPerStride = width <= INT32_MAX ? (int32_t)width : -1;
  return lock(buffer, usage, fence, outVirtualAddress);
}

int AHardwareBuffer_lockPlanes(AHardwareBuffer* buffer, uint64_t usage, int32_t fence,
                               __attribute__((unused)) const ARect* rect,
                               AHardwareBuffer_Planes* outPlanes) {
  REQUIRE(buffer, outPlanes);
  *outPlanes = (AHardwareBuffer_Planes){1, {{.pixelStride = 1, .rowStride = buffer->desc.width}}};
  return lock(buffer, usage, fence, &outPlanes->planes[0].data);
}

int AHardwareBuffer_unlock(AHardwareBuffer* buffer, int32_t* fence) {
  REQUIRE(buffer);
  if (fence != NULL) *fence = -1;
  return shim_memory_end_access(buffer->memory, true) == SHIM_OK ? 0 : -EIO;
}

// Sharing. A message is the description, with the descriptor attached.

typedef struct {
  AHardwareBuffer_Desc desc;
  struct iovec payload;
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
  struct msghdr header;
} message;

static void open_message(message* m) {
  *m = (message){.payload = {&m->desc, sizeof m->desc},
                 .header = {.msg_iov = &m->payload,
                            .msg_iovlen = 1,
                            .msg_control = m->control,
                            .msg_controllen = CMSG_LEN(sizeof(int))}};
}

int AHardwareBuffer_sendHandleToUnixSocket(const AHardwareBuffer* buffer, int socketFd) {
  REQUIRE(buffer);
  message m;
  open_message(&m);
  m.desc = buffer->desc;
  struct cmsghdr* rights = CMSG_FIRSTHDR(&m.header);
  *rights = (struct cmsghdr){m.header.msg_controllen, SOL_SOCKET, SCM_RIGHTS};
  memcpy(CMSG_DATA(rights), &buffer->fd, sizeof buffer->fd);
  const ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socketFd, &m.header, MSG_NOSIGNAL));
  return sent < 0 ? refuse_with_errno("send the buffer") : 0;
}

int AHardwareBuffer_recvHandleFromUnixSocket(int socketFd, AHardwareBuffer** outBuffer) {
  REQUIRE(outBuffer);
  *outBuffer = NULL;
  message m;
  open_message(&m);
  const ssize_t received = TEMP_FAILURE_RETRY(recvmsg(socketFd, &m.header, MSG_CMSG_CLOEXEC));
  if (received < 0) return refuse_with_errno("receive a buffer");
  const struct cmsghdr* rights = CMSG_FIRSTHDR(&m.header);
  if (rights == NULL || rights->cmsg_type != SCM_RIGHTS) {
    return REFUSE(EINVAL, "the socket is closed, or its message has no descriptor");
  }
  int fd;
  memcpy(&fd, CMSG_DATA(rights), sizeof fd);
  const int error = received == sizeof m.desc ? check_description(&m.desc)
                                              : REFUSE(EINVAL, "the message is not a buffer's");
  return error ? (close(fd), error) : create(&m.desc, fd, outBuffer);
}

int ANeuralNetworksMemory_createFromAHardwareBuffer(const AHardwareBuffer* ahwb,
                                                    ANeuralNetworksMemory** memory) {
  if (memory != NULL) *memory = NULL;
  SHIM_REQUIRE(ahwb, memory);
  *memory = shim_retain(ahwb->memory);
  return SHIM_OK;
}
