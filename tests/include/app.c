// Uses what Android code expects beside NNAPI itself. Valid as C and as C++.
#include <android/NeuralNetworks.h>
#include <android/log.h>
#include <android/sharedmem.h>

#define CHECK(condition) ((condition) ? (void)0 : __android_log_assert(#condition, "app", NULL))

static int64_t feature_level(void) __INTRODUCED_IN(31);

static int64_t feature_level(void) {
#if __ANDROID_API__ >= __ANDROID_API_S__
  if (__builtin_available(android 31, *)) return ANeuralNetworks_getRuntimeFeatureLevel();
#endif
  return android_get_device_api_level();
}

int main(void) {
  const int fd = ASharedMemory_create("weights", 100);
  char* writable = (char*)mmap(NULL, 100, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  ANeuralNetworksMemory* memory = NULL;

  CHECK(writable != MAP_FAILED && writable[99] == 0);
  CHECK(ASharedMemory_getSize(fd) == 100);
  CHECK(ASharedMemory_getSize(-1) == 0);
  CHECK(ASharedMemory_create(NULL, 0) == -1 && errno == EINVAL);

  CHECK(ASharedMemory_setProt(fd, PROT_READ | PROT_WRITE) == 0);
  CHECK(ASharedMemory_setProt(fd, PROT_READ) == 0);
  CHECK(ASharedMemory_setProt(fd, PROT_READ | PROT_WRITE) == -1);
  CHECK(mmap(NULL, 100, PROT_WRITE, MAP_SHARED, fd, 0) == MAP_FAILED);
  writable[99] = 1;

  CHECK(ANeuralNetworksMemory_createFromFd(100, PROT_READ, fd, 0, &memory) == 0);
  ANeuralNetworksMemory_free(memory);
  __android_log_print(ANDROID_LOG_INFO, "app", "level %d", (int)feature_level());
  __android_log_write(ANDROID_LOG_WARN, NULL, "done\n");
  return close(fd);
}
