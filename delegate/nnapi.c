#include "delegate/nnapi.h"

#include "delegate/failure.h"

bool nnapi_check(const delegate_program* program, const char* function, int code,
                 delegate_failure* failure) {
  if (code == ANEURALNETWORKS_NO_ERROR) return true;
  if (code == NNAPI_IS_MISSING) {
    return fail(failure, "the NNAPI library has no ANeuralNetworks%s", function);
  }
  const char* reason = program->ours ? program->ours->last_refusal() : "";
  return fail(failure, "ANeuralNetworks%s returned %d%s%s", function, code, *reason ? ": " : "",
              reason);
}
