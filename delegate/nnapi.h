// Checked calls of a program's NNAPI functions.
#ifndef DELEGATE_NNAPI_H
#define DELEGATE_NNAPI_H

#include "delegate/bridge.h"

// Whether `code`, which `function` returned, means success. If not, `failure` says why.
bool nnapi_check(const delegate_program* program, const char* function, int code,
                 delegate_failure* failure);

// The function's ResultCode, or NNAPI_IS_MISSING.
#define NNAPI_TRY(program, name, ...) \
  ((program)->nnapi.name ? (program)->nnapi.name(__VA_ARGS__) : NNAPI_IS_MISSING)
#define NNAPI_IS_MISSING (-1)

#define NNAPI_CALL(program, failure, name, ...) \
  nnapi_check(program, #name, NNAPI_TRY(program, name, __VA_ARGS__), failure)

#endif
