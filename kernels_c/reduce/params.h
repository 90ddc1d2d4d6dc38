// Parameters of the kernels that combine the elements along an axis. Read by cffi.
#ifndef NK_REDUCE_PARAMS_H
#define NK_REDUCE_PARAMS_H

#include <stdint.h>

typedef enum {
  NK_REDUCE_SUM,
  NK_REDUCE_MEAN,
  NK_REDUCE_PROD,
  NK_REDUCE_MAX,  // MAX and MIN pass over NaN.
  NK_REDUCE_MIN,
} nk_reduce_function;

#endif
