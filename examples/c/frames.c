// Passes frames through a ring of hardware buffers, as a camera pipeline would. Fences order the
// work, and no frame is copied. The model brightens each frame.
#define _POSIX_C_SOURCE 200809L
#include <android/NeuralNetworks.h>
#include <android/hardware_buffer.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

// The library has already said on stderr what went wrong.
#define CHECK(call)                      \
  do {                                   \
    if ((call) != 0) exit(EXIT_FAILURE); \
  } while (0)

enum { FRAMES = 1000, SLOTS = 3, PIXELS = 96 * 128, FRAME_BYTES = PIXELS * sizeof(float) };
enum { FRAME, GAIN, ACTIVATION, RESULT };

static const float gain = 1.5f;

typedef struct {
  AHardwareBuffer *frame, *result;
  ANeuralNetworksExecution* execution;
  ANeuralNetworksEvent* done;
} slot;

static ANeuralNetworksModel* build_model(void) {
  const ANeuralNetworksOperandType picture = {ANEURALNETWORKS_TENSOR_FLOAT32, 1,
                                              (uint32_t[]){PIXELS}, 0, 0},
                                   factor = {ANEURALNETWORKS_TENSOR_FLOAT32, 1, (uint32_t[]){1}, 0,
                                             0},
                                   number = {.type = ANEURALNETWORKS_INT32};
  const ANeuralNetworksOperandType* types[] = {&picture, &factor, &number, &picture};
  const uint32_t inputs[] = {FRAME, GAIN, ACTIVATION}, outputs[] = {RESULT};
  const int32_t none = ANEURALNETWORKS_FUSED_NONE;

  ANeuralNetworksModel* model;
  CHECK(ANeuralNetworksModel_create(&model));
  for (int i = FRAME; i <= RESULT; i++) CHECK(ANeuralNetworksModel_addOperand(model, types[i]));
  CHECK(ANeuralNetworksModel_setOperandValue(model, GAIN, &gain, sizeof gain));
  CHECK(ANeuralNetworksModel_setOperandValue(model, ACTIVATION, &none, sizeof none));
  CHECK(ANeuralNetworksModel_addOperation(model, ANEURALNETWORKS_MUL, 3, inputs, 1, outputs));
  CHECK(ANeuralNetworksModel_identifyInputsAndOutputs(model, 1, inputs, 1, outputs));
  CHECK(ANeuralNetworksModel_finish(model));
  return model;
}

static AHardwareBuffer* allocate(ANeuralNetworksMemory** memory) {
  const AHardwareBuffer_Desc description = {
      .width = FRAME_BYTES,
      .height = 1,
      .layers = 1,
      .format = AHARDWAREBUFFER_FORMAT_BLOB,
      .usage = AHARDWAREBUFFER_USAGE_CPU_READ_OFTEN | AHARDWAREBUFFER_USAGE_CPU_WRITE_OFTEN};
  AHardwareBuffer* buffer;
  CHECK(AHardwareBuffer_allocate(&description, &buffer));
  CHECK(ANeuralNetworksMemory_createFromAHardwareBuffer(buffer, memory));
  return buffer;
}

// A slot's execution is bound to its buffers once, and is then reused.
static slot open_slot(ANeuralNetworksCompilation* compilation) {
  ANeuralNetworksMemory *in, *out;
  slot s = {.frame = allocate(&in), .result = allocate(&out)};
  CHECK(ANeuralNetworksExecution_create(compilation, &s.execution));
  CHECK(ANeuralNetworksExecution_setReusable(s.execution, true));
  CHECK(ANeuralNetworksExecution_setInputFromMemory(s.execution, 0, NULL, in, 0, FRAME_BYTES));
  CHECK(ANeuralNetworksExecution_setOutputFromMemory(s.execution, 0, NULL, out, 0, FRAME_BYTES));
  ANeuralNetworksMemory_free(in);
  ANeuralNetworksMemory_free(out);
  return s;
}

static float pixel_of(int frame, int pixel) { return (float)((frame * 7 + pixel) % 256); }

// The execution is queued before its frame exists. An eventfd stands for the camera's fence.
static void capture(slot* s, int frame) {
  const int fence = eventfd(0, EFD_CLOEXEC);
  ANeuralNetworksEvent* captured;
  CHECK(ANeuralNetworksEvent_createFromSyncFenceFd(fence, &captured));
  const ANeuralNetworksEvent* dependencies[] = {captured};
  CHECK(ANeuralNetworksExecution_startComputeWithDependencies(s->execution, dependencies, 1, 0,
                                                              &s->done));
  void* pixels;
  CHECK(AHardwareBuffer_lock(s->frame, AHARDWAREBUFFER_USAGE_CPU_WRITE_OFTEN, -1, NULL, &pixels));
  for (int i = 0; i < PIXELS; i++) ((float*)pixels)[i] = pixel_of(frame, i);
  CHECK(AHardwareBuffer_unlock(s->frame, NULL));
  CHECK(eventfd_write(fence, 1));
  ANeuralNetworksEvent_free(captured);
  close(fence);
}

// Locking waits for the execution's fence, and closes it. Returns whether the result is right.
static bool display(slot* s, int frame) {
  int fence;
  void* pixels;
  CHECK(ANeuralNetworksEvent_getSyncFenceFd(s->done, &fence));
  CHECK(
      AHardwareBuffer_lock(s->result, AHARDWAREBUFFER_USAGE_CPU_READ_OFTEN, fence, NULL, &pixels));
  bool is_right = true;
  for (int i = 0; i < PIXELS; i++) is_right &= ((float*)pixels)[i] == gain * pixel_of(frame, i);
  CHECK(AHardwareBuffer_unlock(s->result, NULL));
  CHECK(ANeuralNetworksEvent_wait(s->done));
  ANeuralNetworksEvent_free(s->done);
  return is_right;
}

int main(void) {
  ANeuralNetworksModel* model = build_model();
  ANeuralNetworksCompilation* compilation;
  CHECK(ANeuralNetworksCompilation_create(model, &compilation));
  CHECK(ANeuralNetworksCompilation_finish(compilation));

  slot ring[SLOTS];
  for (int i = 0; i < SLOTS; i++) ring[i] = open_slot(compilation);
  int right = 0;
  for (int frame = 0; frame < FRAMES + SLOTS; frame++) {
    if (frame >= SLOTS) right += display(&ring[frame % SLOTS], frame - SLOTS);
    if (frame < FRAMES) capture(&ring[frame % SLOTS], frame);
  }
  printf("%d of %d frames are right\n", right, FRAMES);

  for (int i = 0; i < SLOTS; i++) {
    ANeuralNetworksExecution_free(ring[i].execution);
    AHardwareBuffer_release(ring[i].frame);
    AHardwareBuffer_release(ring[i].result);
  }
  ANeuralNetworksCompilation_free(compilation);
  ANeuralNetworksModel_free(model);
  return right == FRAMES ? EXIT_SUCCESS : EXIT_FAILURE;
}
