// Codes that vendors used before there were extensions. No device here implements them.
#ifndef ANDROID_NEURAL_NETWORKS_OEM_H
#define ANDROID_NEURAL_NETWORKS_OEM_H

// Further values of OperandCode.
enum {
  ANEURALNETWORKS_OEM_SCALAR = 10000,
  ANEURALNETWORKS_TENSOR_OEM_BYTE = 10001,
};

// A further value of OperationCode.
enum { ANEURALNETWORKS_OEM_OPERATION = 10000 };

#endif
