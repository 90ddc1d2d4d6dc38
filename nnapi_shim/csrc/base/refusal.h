// How a call fails: with a result code and one logged line that names the function and the cause.
#ifndef SHIM_REFUSAL_H
#define SHIM_REFUSAL_H

#include <android/NeuralNetworksTypes.h>

#include "nnapi_shim/csrc/base/run_result.h"

#define SHIM_OK ANEURALNETWORKS_NO_ERROR

enum { SHIM_REFUSAL_SIZE = 1024 };

// Opens a public function: names it in refusals, and refuses if any of these pointers is NULL.
#define SHIM_REQUIRE(...) SHIM_TRY(SHIM_BEGIN_CALL(__VA_ARGS__))
#define SHIM_BEGIN_CALL(...)                                            \
  shim_begin_call(__func__, #__VA_ARGS__, (const void*[]){__VA_ARGS__}, \
                  sizeof((const void*[]){__VA_ARGS__}) / sizeof(void*))

#define SHIM_REQUIRE_IF(condition, pointer) \
  do {                                      \
    if (condition) SHIM_REQUIRE(pointer);   \
  } while (0)

// Evaluates to the code, which is given without its prefix.
#define SHIM_REFUSE(code, ...) shim_refuse(ANEURALNETWORKS_##code, __VA_ARGS__)

#define SHIM_TRY(call)                  \
  do {                                  \
    const int tried = (call);           \
    if (tried != SHIM_OK) return tried; \
  } while (0)

// `names` lists the pointers, with ", " between them.
int shim_begin_call(const char* function, const char* names, const void* const* pointers,
                    size_t count);

// Names the function that this thread's refusals come from; NULL for none.
void shim_name_call(const char* function);

int shim_refuse(int code, const char* format, ...) __attribute__((cold, format(printf, 2, 3)));

// While `is_exiting()`, OP_FAILED on any thread but the main one is logged at the info level.
void shim_quieten_refusals_when(bool (*is_exiting)(void));

// Makes `cause` this thread's last refusal, and logs nothing.
void shim_note_refusal(const char* cause);

// NNAPI wants a pointer to be NULL exactly when its count is 0.
int shim_check_array(const char* name, const void* array, size_t count);

// Refuses for a run that has failed.
int shim_check_run(shim_run_result run);

// See client_calls.h.
const char* shim_last_refusal(void);
bool shim_mute_refusals(bool muted);

#endif
