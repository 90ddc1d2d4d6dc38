// Android's logging calls, written to stderr as "I/tag: text". All of it is in this header: there
// is nothing to link.
#ifndef ANDROID_LOG_H
#define ANDROID_LOG_H

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum android_LogPriority {
  ANDROID_LOG_UNKNOWN = 0,
  ANDROID_LOG_DEFAULT,
  ANDROID_LOG_VERBOSE,
  ANDROID_LOG_DEBUG,
  ANDROID_LOG_INFO,
  ANDROID_LOG_WARN,
  ANDROID_LOG_ERROR,
  ANDROID_LOG_FATAL,
  ANDROID_LOG_SILENT,
} android_LogPriority;

// Writes one entry. `tag` may be NULL. Returns 1 if it was written, or else a negative number.
static inline int __android_log_write(int prio, const char* tag, const char* text) {
  const int letter = prio >= 0 && prio <= ANDROID_LOG_SILENT ? "??VDIWEFS"[prio] : '?';
  const char* line = text ? text : "";
  const char* end = *line && line[strlen(line) - 1] == '\n' ? "" : "\n";
  return fprintf(stderr, "%c/%s: %s%s", letter, tag ? tag : "", line, end) < 0 ? -1 : 1;
}

// The same with printf's formatting. As on Android, the text is cut at 1023 bytes.
__attribute__((format(printf, 3, 0))) static inline int __android_log_vprint(int prio,
                                                                             const char* tag,
                                                                             const char* fmt,
                                                                             va_list ap) {
  char text[1024];
  vsnprintf(text, sizeof text, fmt, ap);
  return __android_log_write(prio, tag, text);
}

__attribute__((format(printf, 3, 4))) static inline int __android_log_print(int prio,
                                                                            const char* tag,
                                                                            const char* fmt, ...) {
  va_list ap;
  int result;
  va_start(ap, fmt);
  result = __android_log_vprint(prio, tag, fmt, ap);
  va_end(ap);
  return result;
}

// Logs the message or, if `fmt` is NULL, the condition that failed. Then aborts.
__attribute__((noreturn, format(printf, 3, 4))) static inline void __android_log_assert(
    const char* cond, const char* tag, const char* fmt, ...) {
  if (fmt) {
    va_list ap;
    va_start(ap, fmt);
    __android_log_vprint(ANDROID_LOG_FATAL, tag, fmt, ap);
    va_end(ap);
  } else {
    __android_log_print(ANDROID_LOG_FATAL, tag, "assertion failed: %s", cond ? cond : "?");
  }
  abort();
}

#endif
