#include "delegate/failure.h"

#include <stdarg.h>
#include <stdio.h>

bool fail(delegate_failure* failure, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(failure->text, sizeof failure->text, format, arguments);
  va_end(arguments);
  return false;
}

TfLiteStatus report_failure(TfLiteContext* context, const delegate_failure* failure) {
  context->ReportError(context, "nnapi-shim: %s\n", failure->text);
  return HOST_ERROR;
}
