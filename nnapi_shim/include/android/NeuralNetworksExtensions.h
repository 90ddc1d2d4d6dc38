// Operand types, operations and attributes that a vendor adds to NNAPI. An extension has a name in
// reverse domain style, such as "com.example.audio", and numbers its own additions in 16 bits.
// The rules at the top of NeuralNetworks.h hold here too.
#ifndef ANDROID_NEURAL_NETWORKS_EXTENSIONS_H
#define ANDROID_NEURAL_NETWORKS_EXTENSIONS_H

#include "NeuralNetworks.h"

#ifdef __cplusplus
extern "C" {
#endif

// Whether the device implements the extension. Level 3.
int ANeuralNetworksDevice_getExtensionSupport(const ANeuralNetworksDevice* device,
                                              const char* extensionName,
                                              bool* isExtensionSupported);

// Turns a code within an extension into one for ANeuralNetworksOperandType.type or for
// ANeuralNetworksModel_addOperation. BAD_DATA if no device implements the extension. Level 3.
int ANeuralNetworksModel_getExtensionOperandType(ANeuralNetworksModel* model,
                                                 const char* extensionName,
                                                 uint16_t operandCodeWithinExtension,
                                                 int32_t* type);
int ANeuralNetworksModel_getExtensionOperationType(ANeuralNetworksModel* model,
                                                   const char* extensionName,
                                                   uint16_t operationCodeWithinExtension,
                                                   ANeuralNetworksOperationType* type);

// Gives an operand of an extension's type the parameters which that extension defines. The bytes
// are copied; NULL with length 0 removes them. Level 3.
int ANeuralNetworksModel_setOperandExtensionData(ANeuralNetworksModel* model, int32_t index,
                                                 const void* data, size_t length);

// Passes a setting that an extension defines to the device, before the compilation is finished or
// the execution computes. The bytes are copied. BAD_DATA for an attribute given twice. Level 8.
int ANeuralNetworksCompilation_addExtensionAttribute(ANeuralNetworksCompilation* compilation,
                                                     const char* extensionName,
                                                     uint16_t attributeCodeWithinExtension,
                                                     const void* data, size_t length);
int ANeuralNetworksExecution_addExtensionAttribute(ANeuralNetworksExecution* execution,
                                                   const char* extensionName,
                                                   uint16_t attributeCodeWithinExtension,
                                                   const void* data, size_t length);

#ifdef __cplusplus
}
#endif

#endif
