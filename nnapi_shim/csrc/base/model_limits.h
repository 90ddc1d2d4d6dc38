// What a model may not exceed. Each limit is well above real models, and together they keep every
// size and offset far inside 64 bits. Read by cffi.
#ifndef SHIM_MODEL_LIMITS_H
#define SHIM_MODEL_LIMITS_H

#define SHIM_MAX_RANK 12
#define SHIM_MAX_TENSOR_BYTES 4294967295u      // Of one that the caller declares or hands over.
#define SHIM_MAX_TEMPORARY_BYTES 68719476736u  // Of one that lives inside a plan.
#define SHIM_MAX_OPERANDS 1048576
#define SHIM_MAX_OPERATIONS 262144

// Of IF and WHILE. The compiler recurses into models.
#define SHIM_MAX_NESTING 16

// Of a tensor of sizes, axes or paddings, beyond one for each output of its operation.
#define SHIM_MAX_PARAMETER_ELEMENTS 4096

#endif
