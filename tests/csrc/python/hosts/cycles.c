// Creates every kind of object over and over, and frees them in changing orders. Prints Python's
// blocks, the heap's bytes, the descriptors and the mappings after a warm-up and at the end.
#include "host.h"

#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>

enum { WARM_UP = 40, CYCLES = 200, SIZE = 64, BYTES = SIZE * sizeof(float) };

static void cycle(int first_to_free) {
  ANeuralNetworksCompilation* compilation = compile_sum(SIZE);
  const int fd = memfd_create("values", 0);
  assert(ftruncate(fd, BYTES) == 0 && pwrite(fd, &(float){21}, sizeof(float), 0) > 0);
  ANeuralNetworksMemory *file, *tensor;
  CHECK(ANeuralNetworksMemory_createFromFd(BYTES, PROT_READ, fd, 0, &file));
  close(fd);
  ANeuralNetworksMemoryDesc* desc;
  CHECK(ANeuralNetworksMemoryDesc_create(&desc));
  CHECK(ANeuralNetworksMemoryDesc_addInputRole(desc, compilation, 1, 1));
  CHECK(ANeuralNetworksMemoryDesc_finish(desc));
  CHECK(ANeuralNetworksMemory_createFromDesc(desc, &tensor));
  CHECK(ANeuralNetworksMemory_copy(file, tensor));

  float sum[SIZE];
  ANeuralNetworksExecution* execution;
  CHECK(ANeuralNetworksExecution_create(compilation, &execution));
  CHECK(ANeuralNetworksExecution_setInputFromMemory(execution, 0, NULL, file, 0, BYTES));
  CHECK(ANeuralNetworksExecution_setInputFromMemory(execution, 1, NULL, tensor, 0, 0));
  CHECK(ANeuralNetworksExecution_setOutput(execution, 0, NULL, sum, BYTES));
  ANeuralNetworksBurst* burst;
  CHECK(ANeuralNetworksBurst_create(compilation, &burst));
  ANeuralNetworksEvent* event;
  CHECK(ANeuralNetworksExecution_startComputeWithDependencies(execution, NULL, 0, 0, &event));

  enum { OBJECTS = 7 };
  for (int i = 0; i < OBJECTS; i++) {
    const int next = (first_to_free + i) % OBJECTS;
    if (next == 0) ANeuralNetworksCompilation_free(compilation);
    if (next == 1) ANeuralNetworksMemory_free(file);
    if (next == 2) ANeuralNetworksMemoryDesc_free(desc);
    if (next == 3) ANeuralNetworksMemory_free(tensor);
    if (next == 4) ANeuralNetworksExecution_free(execution);
    if (next == 5) ANeuralNetworksBurst_free(burst);
    if (next == 6) ANeuralNetworksEvent_free(event);
  }
  assert(sum[0] == 42);
}

static long count_lines(const char* path) {
  FILE* file = fopen(path, "r");
  long lines = 0;
  for (int letter; (letter = getc(file)) != EOF;) lines += letter == '\n';
  fclose(file);
  return lines;
}

static void report(void) {
  const int gil = ((int (*)(void))dlsym(RTLD_DEFAULT, "PyGILState_Ensure"))();
  ((int (*)(const char*))dlsym(RTLD_DEFAULT, "PyRun_SimpleString"))(
      "import gc, sys; gc.collect(); sys._clear_type_cache()\n"
      "print(sys.getallocatedblocks(), end=' ')");
  ((void (*)(int))dlsym(RTLD_DEFAULT, "PyGILState_Release"))(gil);
  dprintf(STDOUT_FILENO, "%zu %d %ld\n", mallinfo2().uordblks, count_entries("/proc/self/fd"),
          count_lines("/proc/self/maps"));
}

int main(void) {
  for (int i = 1; i <= WARM_UP + CYCLES; i++) {
    cycle(i);
    if (i == WARM_UP || i == WARM_UP + CYCLES) report();
  }
}
