// What Android's compiler and C library give to code that checks the version of the system. Every
// check finds Android 13, whose NNAPI this is. __ANDROID__ stays undefined.
#ifndef ANDROID_API_LEVEL_H
#define ANDROID_API_LEVEL_H

#include <sys/cdefs.h>

#define __ANDROID_API_O__ 26
#define __ANDROID_API_O_MR1__ 27
#define __ANDROID_API_P__ 28
#define __ANDROID_API_Q__ 29
#define __ANDROID_API_R__ 30
#define __ANDROID_API_S__ 31
#define __ANDROID_API_T__ 33
#define __ANDROID_API_FUTURE__ 10000

#ifndef __ANDROID_API__
#define __ANDROID_API__ __ANDROID_API_T__
#endif

#ifndef __NNAPI_FL5_MIN_ANDROID_API__
#define __NNAPI_FL5_MIN_ANDROID_API__ __ANDROID_API_S__
#endif

#ifndef __INTRODUCED_IN
#define __INTRODUCED_IN(api_level)
#endif

// Clang has this built in, and takes it as true off Android.
#if !defined(__clang__) && !defined(__builtin_available)
#define __builtin_available(...) 1
#endif

static inline int android_get_device_api_level(void) { return __ANDROID_API_T__; }
static inline int android_get_application_target_sdk_version(void) { return __ANDROID_API_T__; }

#endif
