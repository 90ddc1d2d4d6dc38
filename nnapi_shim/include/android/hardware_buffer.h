// Linux has no AHardwareBuffer. The name exists so that code which passes one along compiles.
#ifndef ANDROID_HARDWARE_BUFFER_H
#define ANDROID_HARDWARE_BUFFER_H

typedef struct AHardwareBuffer AHardwareBuffer;

#endif
