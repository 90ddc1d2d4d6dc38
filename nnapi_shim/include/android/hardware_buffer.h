// Android's hardware buffers in the BLOB format: plain bytes behind a descriptor, which processes
// can share and NNAPI can use in place. These functions are in libneuralnetworks.so.
//
// Those that return an int give 0, or a negative errno and one logged line with the cause.
#ifndef ANDROID_HARDWARE_BUFFER_H
#define ANDROID_HARDWARE_BUFFER_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct AHardwareBuffer AHardwareBuffer;

// Only BLOB can be allocated.
enum AHardwareBuffer_Format {
  AHARDWAREBUFFER_FORMAT_R8G8B8A8_UNORM = 1,
  AHARDWAREBUFFER_FORMAT_R8G8B8X8_UNORM = 2,
  AHARDWAREBUFFER_FORMAT_R8G8B8_UNORM = 3,
  AHARDWAREBUFFER_FORMAT_R5G6B5_UNORM = 4,
  AHARDWAREBUFFER_FORMAT_R16G16B16A16_FLOAT = 0x16,
  AHARDWAREBUFFER_FORMAT_BLOB = 0x21,
  AHARDWAREBUFFER_FORMAT_Y8Cb8Cr8_420 = 0x23,
  AHARDWAREBUFFER_FORMAT_R10G10B10A2_UNORM = 0x2b,
  AHARDWAREBUFFER_FORMAT_D16_UNORM = 0x30,
  AHARDWAREBUFFER_FORMAT_D24_UNORM = 0x31,
  AHARDWAREBUFFER_FORMAT_D24_UNORM_S8_UINT = 0x32,
  AHARDWAREBUFFER_FORMAT_D32_FLOAT = 0x33,
  AHARDWAREBUFFER_FORMAT_D32_FLOAT_S8_UINT = 0x34,
  AHARDWAREBUFFER_FORMAT_S8_UINT = 0x35,
  AHARDWAREBUFFER_FORMAT_YCbCr_P010 = 0x36,
  AHARDWAREBUFFER_FORMAT_R8_UNORM = 0x38
};

// Hints, which change nothing here. PROTECTED_CONTENT is a promise that we cannot keep, and refuse.
enum AHardwareBuffer_UsageFlags {
  AHARDWAREBUFFER_USAGE_CPU_READ_NEVER = 0,
  AHARDWAREBUFFER_USAGE_CPU_READ_RARELY = 0x2,
  AHARDWAREBUFFER_USAGE_CPU_READ_OFTEN = 0x3,
  AHARDWAREBUFFER_USAGE_CPU_READ_MASK = 0xf,
  AHARDWAREBUFFER_USAGE_CPU_WRITE_NEVER = 0,
  AHARDWAREBUFFER_USAGE_CPU_WRITE_RARELY = 0x20,
  AHARDWAREBUFFER_USAGE_CPU_WRITE_OFTEN = 0x30,
  AHARDWAREBUFFER_USAGE_CPU_WRITE_MASK = 0xf0,
  AHARDWAREBUFFER_USAGE_GPU_SAMPLED_IMAGE = 0x100,
  AHARDWAREBUFFER_USAGE_GPU_FRAMEBUFFER = 0x200,
  AHARDWAREBUFFER_USAGE_GPU_COLOR_OUTPUT = 0x200,
  AHARDWAREBUFFER_USAGE_COMPOSER_OVERLAY = 0x800,
  AHARDWAREBUFFER_USAGE_PROTECTED_CONTENT = 0x4000,
  AHARDWAREBUFFER_USAGE_VIDEO_ENCODE = 0x10000,
  AHARDWAREBUFFER_USAGE_SENSOR_DIRECT_DATA = 0x800000,
  AHARDWAREBUFFER_USAGE_GPU_DATA_BUFFER = 0x1000000
};

// A BLOB's width is its size in bytes. Its height and layers are 1, and the last two fields 0.
typedef struct AHardwareBuffer_Desc {
  uint32_t width, height, layers, format;
  uint64_t usage;
  uint32_t stride;  // Ignored by `allocate`.
  uint32_t rfu0;
  uint64_t rfu1;
} AHardwareBuffer_Desc;

typedef struct AHardwareBuffer_Plane {
  void* data;
  uint32_t pixelStride, rowStride;  // In bytes.
} AHardwareBuffer_Plane;

typedef struct AHardwareBuffer_Planes {
  uint32_t planeCount;
  AHardwareBuffer_Plane planes[4];
} AHardwareBuffer_Planes;

typedef struct ARect {
  int32_t left, top, right, bottom;
} ARect;

// 1 if `allocate` takes this description, and otherwise 0.
int AHardwareBuffer_isSupported(const AHardwareBuffer_Desc* desc);

// Zeroed bytes, with one reference.
int AHardwareBuffer_allocate(const AHardwareBuffer_Desc* desc, AHardwareBuffer** outBuffer);

// Add and drop a reference. An ANeuralNetworksMemory keeps the bytes alive by itself.
void AHardwareBuffer_acquire(AHardwareBuffer* buffer);
void AHardwareBuffer_release(AHardwareBuffer* buffer);

void AHardwareBuffer_describe(const AHardwareBuffer* buffer, AHardwareBuffer_Desc* outDesc);

// The same number in every process that has the buffer.
int AHardwareBuffer_getId(const AHardwareBuffer* buffer, uint64_t* outId);

// Gives the address of the bytes. Unless `fence` is negative, it first waits for it and closes it.
// `usage` has CPU flags alone. `rect` may be NULL, and does not limit what may be touched.
int AHardwareBuffer_lock(AHardwareBuffer* buffer, uint64_t usage, int32_t fence, const ARect* rect,
                         void** outVirtualAddress);

// These lock too, and describe the BLOB as one plane with one row of one-byte pixels. Either count
// of bytes may be NULL. A stride that an int32_t cannot hold is given as -1.
int AHardwareBuffer_lockAndGetInfo(AHardwareBuffer* buffer, uint64_t usage, int32_t fence,
                                   const ARect* rect, void** outVirtualAddress,
                                   int32_t* outBytesPerPixel, int32_t* outBytesPerStride);
int AHardwareBuffer_lockPlanes(AHardwareBuffer* buffer, uint64_t usage, int32_t fence,
                               const ARect* rect, AHardwareBuffer_Planes* outPlanes);

// Ends the CPU's access. Nothing is left to wait for, so `*fence` becomes -1 if it is given.
int AHardwareBuffer_unlock(AHardwareBuffer* buffer, int32_t* fence);

// Share a buffer with another process. The receiver gets one reference.
int AHardwareBuffer_sendHandleToUnixSocket(const AHardwareBuffer* buffer, int socketFd);
int AHardwareBuffer_recvHandleFromUnixSocket(int socketFd, AHardwareBuffer** outBuffer);

#ifdef __cplusplus
}
#endif

#endif
