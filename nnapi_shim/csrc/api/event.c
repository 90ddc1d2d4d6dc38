// Events: a caller's fence, or an execution that runs on a thread of its own.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernels_c/clock.h"
#include "nnapi_shim/csrc/api/execution.h"
#include "nnapi_shim/csrc/api/shape.h"
#include "nnapi_shim/csrc/base/refusal.h"
#include "nnapi_shim/csrc/base/thread.h"
#include "nnapi_shim/csrc/python/entry.h"
#include "nnapi_shim/csrc/python/thread_state.h"

enum { PENDING = -1, NO_FENCE = -1 };

// An execution's fence is an eventfd, which has no error state, so its count tells how it ended.
// A semaphore this full stays readable, like a fence, and keeps its high half if somebody reads it.
static const uint64_t SUCCEEDED = INT64_MAX, FAILED = 0xfa11ed0080000000;

struct ANeuralNetworksEvent {
  shim_object object;
  atomic_int result;  // PENDING, then a ResultCode. Waiters sleep on it as a futex.
  int fence;          // A descriptor that becomes readable, or NO_FENCE.

  // The rest is for an execution. Its thread holds no reference: Event_free joins it first.
  pid_t process;  // 0 for a caller's fence.
  pthread_t thread;
  const char* function;
  char cause[SHIM_REFUSAL_SIZE];  // Of its failure, which its thread has logged.
  ANeuralNetworksExecution* execution;
  atomic_bool is_claimed;  // By its thread to compute, or by Event_free to cancel.
  uint64_t timeout_after_dependencies_ns;
  uint32_t dependency_count;
  ANeuralNetworksEvent* dependencies[];
};

// Once they are met, so that a long chain of events does not stay alive behind its last.
static void release_dependencies(ANeuralNetworksEvent* event) {
  while (event->dependency_count > 0) shim_release(event->dependencies[--event->dependency_count]);
}

static void clean_up(void* object) {
  ANeuralNetworksEvent* event = object;
  if (event->fence != NO_FENCE) close(event->fence);
  release_dependencies(event);
  shim_release(event->execution);
}

static ANeuralNetworksEvent* create_event(uint32_t dependency_count) {
  ANeuralNetworksEvent* event =
      shim_object_create(sizeof *event + dependency_count * sizeof event, clean_up);
  if (event == NULL) return NULL;
  event->result = PENDING;
  event->fence = NO_FENCE;
  return event;
}

// NNAPI takes descriptor 0 for an invalid one.
static int duplicate(int fd) { return fcntl(fd, F_DUPFD_CLOEXEC, 1); }

static int refuse_descriptor(void) {
  return SHIM_REFUSE(RESOURCE_EXHAUSTED_TRANSIENT, "cannot open a descriptor: %s", strerror(errno));
}

// Waiting. Each wait gives PENDING if the deadline, which is 0 for none, comes first, or if the
// descriptor `cancel`, which may be NO_FENCE, becomes readable.

static const struct timespec* time_left(uint64_t deadline_ns, struct timespec* left) {
  if (deadline_ns == 0) return NULL;
  const uint64_t now = nk_now_ns(), ns = deadline_ns > now ? deadline_ns - now : 0;
  *left = (struct timespec){ns / 1000000000, ns % 1000000000};
  return left;
}

// The fence's `revents`, which are 0 while it is pending.
static int poll_fence(int fence, uint64_t deadline_ns, int cancel) {
  struct pollfd polled[] = {{.fd = fence, .events = POLLIN}, {.fd = cancel, .events = POLLIN}};
  struct timespec left;
  while (ppoll(polled, 2, time_left(deadline_ns, &left), NULL) < 0) {
    if (errno != EINTR) return POLLERR;
  }
  return polled[0].revents;
}

// Only /proc shows an eventfd's count without changing it, and it does so in any process.
static bool is_of_failed_execution(int fence) {
  char path[48], text[256] = "";
  snprintf(path, sizeof path, "/proc/self/fdinfo/%d", fence);
  const int info = open(path, O_RDONLY | O_CLOEXEC);
  if (info < 0) return false;
  const char* line = read(info, text, sizeof text - 1) > 0 ? strstr(text, "eventfd-count:") : NULL;
  close(info);
  unsigned long long count;
  return line != NULL && sscanf(line, "%*s %llx", &count) == 1 && count >> 32 == FAILED >> 32;
}

static int wait_for_fence(ANeuralNetworksEvent* event, uint64_t deadline_ns, int cancel) {
  const int events = poll_fence(event->fence, deadline_ns, cancel);
  if (events == 0) return PENDING;
  return (events & (POLLIN | POLLERR)) == POLLIN && !is_of_failed_execution(event->fence)
             ? event->result = SHIM_OK
             : SHIM_REFUSE(OP_FAILED, "a fence has failed or been hung up");
}

// An execution without a fence has no dependencies, so a wait for it needs no cancelling.
static int wait_for_thread(ANeuralNetworksEvent* event, uint64_t deadline_ns, int cancel) {
  if (event->process != getpid()) {
    return SHIM_REFUSE(DEAD_OBJECT, "the execution was started before this process was forked");
  }
  const bool polls = cancel != NO_FENCE && event->fence != NO_FENCE;
  if (polls && poll_fence(event->fence, deadline_ns, cancel) == 0) return event->result;
  struct timespec left;
  while (event->result == PENDING) {
    const long woken = syscall(SYS_futex, &event->result, FUTEX_WAIT_PRIVATE, PENDING,
                               time_left(deadline_ns, &left));
    if (woken < 0 && errno == ETIMEDOUT) break;
  }
  return event->result;
}

static int wait_until(ANeuralNetworksEvent* event, uint64_t deadline_ns, int cancel) {
  if (event->result != PENDING) return event->result;
  void* paused = shim_python_pause();
  const int result =
      (event->process == 0 ? wait_for_fence : wait_for_thread)(event, deadline_ns, cancel);
  shim_python_resume(paused);
  return result;
}

// Gives PENDING if a Python host's signal handler has raised. It looks for signals now and then,
// since one that came just before the wait, or to another thread, interrupts no system call.
static int wait_interruptibly(ANeuralNetworksEvent* event) {
  enum { SIGNAL_CHECK_NS = 50000000 };
  if (event->result != PENDING || !shim_python_handles_signals())
    return wait_until(event, 0, NO_FENCE);
  for (;;) {
    const int result = wait_until(event, nk_now_ns() + SIGNAL_CHECK_NS, NO_FENCE);
    if (result != PENDING || shim_python_is_interrupted()) return result;
  }
}

int ANeuralNetworksEvent_wait(ANeuralNetworksEvent* event) {
  SHIM_REQUIRE(event);
  const int result = wait_interruptibly(event);
  if (result == PENDING) return SHIM_REFUSE(OP_FAILED, "interrupted");
  if (result != SHIM_OK && result == event->result) shim_note_refusal(event->cause);
  return result;
}

// The caller may free the buffers next, so the thread must end even if the wait is interrupted.
// One that has not begun to compute is cancelled, and is woken through its own fence.
void ANeuralNetworksEvent_free(ANeuralNetworksEvent* event) {
  if (event != NULL && event->process == getpid()) {
    if (event->fence != NO_FENCE && wait_interruptibly(event) == PENDING &&
        !atomic_exchange(&event->is_claimed, true)) {
      eventfd_write(event->fence, 1);
    }
    void* paused = shim_python_pause();
    pthread_join(event->thread, NULL);
    shim_python_resume(paused);
  }
  shim_release(event);
}

// Fences

int ANeuralNetworksEvent_createFromSyncFenceFd(int sync_fence_fd, ANeuralNetworksEvent** event) {
  SHIM_REQUIRE(event);
  *event = NULL;
  if (sync_fence_fd <= 0 || fcntl(sync_fence_fd, F_GETFD) < 0) {
    return SHIM_REFUSE(BAD_DATA, "%d is not the descriptor of a fence", sync_fence_fd);
  }
  ANeuralNetworksEvent* created = create_event(0);
  if (created == NULL) return ANEURALNETWORKS_OUT_OF_MEMORY;
  if ((created->fence = duplicate(sync_fence_fd)) == NO_FENCE) {
    const int result = refuse_descriptor();
    shim_release(created);
    return result;
  }
  *event = created;
  return SHIM_OK;
}

int ANeuralNetworksEvent_getSyncFenceFd(const ANeuralNetworksEvent* event, int* sync_fence_fd) {
  if (sync_fence_fd != NULL) *sync_fence_fd = NO_FENCE;
  SHIM_REQUIRE(event, sync_fence_fd);
  if (event->fence == NO_FENCE) {
    return SHIM_REFUSE(BAD_DATA, "an event from startCompute has no fence");
  }
  return (*sync_fence_fd = duplicate(event->fence)) == NO_FENCE ? refuse_descriptor() : SHIM_OK;
}

// Asynchronous executions

static _Thread_local bool is_in_background;

bool shim_is_in_background(void) { return is_in_background; }

static int refuse_dependency(uint32_t index) {
  return SHIM_REFUSE(OP_FAILED, "dependency %u has failed", index);
}

// Without waiting. Nothing watches a caller's fence, so it is polled with a deadline long past.
static bool has_failed(ANeuralNetworksEvent* event) {
  const bool needs_poll = event->process == 0 && event->result == PENDING;
  const int result = needs_poll ? wait_for_fence(event, 1, NO_FENCE) : event->result;
  return result != PENDING && result != SHIM_OK;
}

static int wait_for_dependencies(ANeuralNetworksEvent* event) {
  for (uint32_t i = 0; i < event->dependency_count; i++) {
    const int result =
        wait_until(event->dependencies[i], event->execution->deadline_ns, event->fence);
    if (event->is_claimed) break;
    if (result == PENDING) {
      return SHIM_REFUSE(MISSED_DEADLINE_TRANSIENT, "dependency %u was not met by the deadline", i);
    }
    if (result != SHIM_OK) return refuse_dependency(i);
  }
  if (!atomic_exchange(&event->is_claimed, true)) return SHIM_OK;
  return SHIM_REFUSE(OP_FAILED, "cancelled, since freeing its event was interrupted");
}

static int run_after_dependencies(ANeuralNetworksEvent* event) {
  SHIM_TRY(wait_for_dependencies(event));
  ANeuralNetworksExecution* execution = event->execution;
  shim_execution_limit(execution, nk_now_ns(), event->timeout_after_dependencies_ns);
  return shim_execution_run(execution);
}

static void signal_event(ANeuralNetworksEvent* event, int result) {
  release_dependencies(event);
  if (result != SHIM_OK) strcpy(event->cause, shim_last_refusal());
  event->result = shim_execution_end(event->execution, result);
  syscall(SYS_futex, &event->result, FUTEX_WAKE_PRIVATE, INT_MAX);
  if (event->fence == NO_FENCE) return;
  eventfd_write(event->fence, event->result == SHIM_OK ? SUCCEEDED : FAILED);
}

static void abandon(void* event) {
  signal_event(event, SHIM_REFUSE(OP_FAILED, "the host's Python has shut down"));
}

static void* work(void* argument) {
  ANeuralNetworksEvent* event = argument;
  is_in_background = true;
  shim_name_call(event->function);
  // A Python that is shutting down ends any other thread that asks for the GIL.
  pthread_cleanup_push(abandon, event);
  signal_event(event, run_after_dependencies(event));
  pthread_cleanup_pop(false);
  return NULL;
}

// Follows shim_execution_begin. `prepared` is the result of setting up `event`.
static int launch(ANeuralNetworksExecution* execution, ANeuralNetworksEvent* event, int prepared,
                  ANeuralNetworksEvent** launched) {
  int result = prepared;
  if (result == SHIM_OK) {
    event->execution = shim_retain(execution);
    event->process = getpid();
    result = shim_start_thread(&event->thread, work, event);
  }
  if (result == SHIM_OK) {
    *launched = event;
    return SHIM_OK;
  }
  shim_release(event);
  return shim_execution_end(execution, result);
}

int ANeuralNetworksExecution_startCompute(ANeuralNetworksExecution* execution,
                                          ANeuralNetworksEvent** event) {
  if (event != NULL) *event = NULL;
  SHIM_REQUIRE(execution, event);
  SHIM_TRY(shim_execution_begin(execution));
  ANeuralNetworksEvent* created = create_event(0);
  if (created == NULL) return shim_execution_end(execution, ANEURALNETWORKS_OUT_OF_MEMORY);
  created->function = __func__;
  return launch(execution, created, shim_execution_check_memories(execution), event);
}

static int prepare_fence(const ANeuralNetworksExecution* execution, ANeuralNetworksEvent* event) {
  if (event->timeout_after_dependencies_ns > 0) {
    SHIM_TRY(shim_compilation_check_one_device(execution->compilation));
  }
  const ANeuralNetworksModel* model = execution->compilation->model;
  for (uint32_t i = 0; i < model->output_count; i++) {
    const shim_argument* output = &execution->arguments[model->input_count + i];
    if (output->data == NULL || shim_shape_is_complete(&output->declared)) continue;
    return SHIM_REFUSE(BAD_DATA,
                       "output %u has the shape %s, but a fenced execution needs every size", i,
                       shim_shape_text(&output->declared).text);
  }
  event->fence = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
  return event->fence == NO_FENCE ? refuse_descriptor() : SHIM_OK;
}

int ANeuralNetworksExecution_startComputeWithDependencies(
    ANeuralNetworksExecution* execution, const ANeuralNetworksEvent* const* dependencies,
    uint32_t num_dependencies, uint64_t duration, ANeuralNetworksEvent** event) {
  if (event != NULL) *event = NULL;
  SHIM_REQUIRE(execution, event);
  SHIM_REQUIRE_IF(num_dependencies > 0, dependencies);
  for (uint32_t i = 0; i < num_dependencies; i++) SHIM_REQUIRE(dependencies[i]);
  for (uint32_t i = 0; i < num_dependencies; i++) {
    if (has_failed((ANeuralNetworksEvent*)dependencies[i])) return refuse_dependency(i);
  }
  SHIM_TRY(shim_execution_begin(execution));
  ANeuralNetworksEvent* created = create_event(num_dependencies);
  if (created == NULL) return shim_execution_end(execution, ANEURALNETWORKS_OUT_OF_MEMORY);
  created->function = __func__;
  created->timeout_after_dependencies_ns = duration;
  created->dependency_count = num_dependencies;
  for (uint32_t i = 0; i < num_dependencies; i++) {
    created->dependencies[i] = shim_retain(dependencies[i]);
  }
  return launch(execution, created, prepare_fence(execution, created), event);
}
