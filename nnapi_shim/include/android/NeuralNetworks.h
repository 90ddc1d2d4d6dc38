// Android's Neural Networks API at feature level 8. Link with -lneuralnetworks.
//
// Describe a graph in a Model, prepare it in a Compilation, then bind buffers to an Execution and
// compute. These rules hold throughout, and are not repeated for each function:
//
// - A function that returns int returns a ResultCode: NO_ERROR on success, UNEXPECTED_NULL for a
//   missing pointer, BAD_DATA for a wrong argument, and BAD_STATE for a call out of order, such as
//   changing an object after its _finish or using it before. Each failure logs its cause.
// - A _create function stores NULL when it fails. A _free function accepts NULL.
// - One thread at a time may change an object. Any number may use a finished model or compilation.
// - Android needs an object to outlive those made from it. This library counts references, so the
//   order of freeing does not matter here; portable code keeps to Android's rule.
// - The `index` of an input or output is its position in the lists given to
//   ANeuralNetworksModel_identifyInputsAndOutputs, not its operand number.
// - Lengths and offsets are in bytes, durations in nanoseconds.
// - "Needs one device": the compilation must come from ANeuralNetworksCompilation_createForDevices
//   with exactly one device, or the call returns BAD_DATA.
// - "Level N" is the feature level that introduced a function. The rest date from level 1.
#ifndef ANDROID_NEURAL_NETWORKS_H
#define ANDROID_NEURAL_NETWORKS_H

#include "NeuralNetworksTypes.h"

#ifdef __cplusplus
extern "C" {
#endif

// The runtime and its devices ---------------------------------------------------------------------

// The FeatureLevelCode of this library. No device has a higher one. Level 5.
int64_t ANeuralNetworks_getRuntimeFeatureLevel(void);

// How long a WHILE loop may run unless told otherwise, and the longest it can be allowed. Level 4.
uint64_t ANeuralNetworks_getDefaultLoopTimeout(void);
uint64_t ANeuralNetworks_getMaximumLoopTimeout(void);

// Enumerates the devices. `devIndex` must be below the count. A device is never freed, and an index
// always gives the same pointer. Level 3.
int ANeuralNetworks_getDeviceCount(uint32_t* numDevices);
int ANeuralNetworks_getDevice(uint32_t devIndex, ANeuralNetworksDevice** device);

// The device's name, of the form "vendor-device", and a text that identifies the build of its
// driver. Both are UTF-8 and last as long as the process. Level 3.
int ANeuralNetworksDevice_getName(const ANeuralNetworksDevice* device, const char** name);
int ANeuralNetworksDevice_getVersion(const ANeuralNetworksDevice* device, const char** version);

// The device's DeviceTypeCode. Level 3.
int ANeuralNetworksDevice_getType(const ANeuralNetworksDevice* device, int32_t* type);

// The highest FeatureLevelCode that the device implements. Level 3.
int ANeuralNetworksDevice_getFeatureLevel(const ANeuralNetworksDevice* device,
                                          int64_t* featureLevel);

// Blocks until the device is usable again after a call returned DEAD_OBJECT. Level 4.
int ANeuralNetworksDevice_wait(const ANeuralNetworksDevice* device);

// Memory ------------------------------------------------------------------------------------------

// Maps `size` bytes of a file, memfd or dma-buf. `protect` is as for mmap, and `offset` is a
// multiple of the page size. The range must lie within the file. The caller may close `fd`
// afterwards.
int ANeuralNetworksMemory_createFromFd(size_t size, int protect, int fd, size_t offset,
                                       ANeuralNetworksMemory** memory);

// The bytes of a buffer from AHardwareBuffer_allocate, which the caller may then release. Level 3.
int ANeuralNetworksMemory_createFromAHardwareBuffer(const AHardwareBuffer* ahwb,
                                                    ANeuralNetworksMemory** memory);

// Allocates memory whose layout is up to the device, for the roles of a finished descriptor, which
// may then be freed. OP_FAILED if the shape is incomplete and the device cannot allow that.
//
// The memory holds one whole tensor, so bind it with offset and length 0. It cannot hold a
// constant. It can be read only once an execution or a copy has written it successfully; a failed
// write makes it unreadable again. Level 4.
int ANeuralNetworksMemory_createFromDesc(const ANeuralNetworksMemoryDesc* desc,
                                         ANeuralNetworksMemory** memory);

// Copies a whole memory, converting the layout if need be. The two must have the same size or, if
// both come from descriptors, compatible shapes; an incomplete shape of `dst` is then taken from
// `src`. Level 4.
int ANeuralNetworksMemory_copy(const ANeuralNetworksMemory* src, const ANeuralNetworksMemory* dst);

// Releases the caller's hold on a memory.
void ANeuralNetworksMemory_free(ANeuralNetworksMemory* memory);

// A descriptor lists the uses of a memory that is yet to be allocated. Add at least one role,
// finish it, then pass it to ANeuralNetworksMemory_createFromDesc. Level 4.
int ANeuralNetworksMemoryDesc_create(ANeuralNetworksMemoryDesc** desc);
void ANeuralNetworksMemoryDesc_free(ANeuralNetworksMemoryDesc* desc);

// Declares that the memory may serve as this input or output of a finished compilation.
// `frequency`, above 0 and at most 1, hints at how often. A role may be added once. All roles must
// agree in type, in quantisation and in every size that they state. Level 4.
int ANeuralNetworksMemoryDesc_addInputRole(ANeuralNetworksMemoryDesc* desc,
                                           const ANeuralNetworksCompilation* compilation,
                                           uint32_t index, float frequency);
int ANeuralNetworksMemoryDesc_addOutputRole(ANeuralNetworksMemoryDesc* desc,
                                            const ANeuralNetworksCompilation* compilation,
                                            uint32_t index, float frequency);

// Supplies sizes that the roles leave open, without contradicting them. A size of 0 stays unknown.
// Level 4.
int ANeuralNetworksMemoryDesc_setDimensions(ANeuralNetworksMemoryDesc* desc, uint32_t rank,
                                            const uint32_t* dimensions);

// Ends the description. BAD_DATA if it has no role. Level 4.
int ANeuralNetworksMemoryDesc_finish(ANeuralNetworksMemoryDesc* desc);

// Models ------------------------------------------------------------------------------------------

// An empty model. Add operands and operations, identify the inputs and outputs, then finish it.
int ANeuralNetworksModel_create(ANeuralNetworksModel** model);
void ANeuralNetworksModel_free(ANeuralNetworksModel* model);

// Adds an operand; they are numbered from 0 in the order added. `type` and its dimensions are
// copied. By the time the model is finished, each operand that is read must be exactly one of: an
// input of the model, a constant, or the output of one operation.
int ANeuralNetworksModel_addOperand(ANeuralNetworksModel* model,
                                    const ANeuralNetworksOperandType* type);

// Makes an operand a constant. Its shape must be complete and `length` its exact size. NULL with
// length 0 leaves out an optional operand instead.
//
// A value longer than ANEURALNETWORKS_MAX_SIZE_OF_IMMEDIATELY_COPIED_VALUES is not copied by this
// call: keep the buffer, unchanged, for as long as the model or anything made from it is in use.
int ANeuralNetworksModel_setOperandValue(ANeuralNetworksModel* model, int32_t index,
                                         const void* buffer, size_t length);

// Makes an operand a constant that lies in `memory`, which must not come from a descriptor. The
// bytes must not change while the model or anything made from it is in use.
int ANeuralNetworksModel_setOperandValueFromMemory(ANeuralNetworksModel* model, int32_t index,
                                                   const ANeuralNetworksMemory* memory,
                                                   size_t offset, size_t length);

// Makes an operand of type MODEL refer to a finished model: a branch of IF, or the condition or
// body of WHILE. Level 4.
int ANeuralNetworksModel_setOperandValueFromModel(ANeuralNetworksModel* model, int32_t index,
                                                  const ANeuralNetworksModel* value);

// Gives the scales, which are copied. Every TENSOR_QUANT8_SYMM_PER_CHANNEL operand needs this call
// before the model is finished. Level 3.
int ANeuralNetworksModel_setOperandSymmPerChannelQuantParams(
    ANeuralNetworksModel* model, int32_t index,
    const ANeuralNetworksSymmPerChannelQuantParams* channelQuant);

// Adds an operation on operands that already exist. Operations may come in any order. BAD_DATA if
// the number or the types of the operands do not suit it; shapes that do not fit each other may go
// unnoticed until compilation or execution.
int ANeuralNetworksModel_addOperation(ANeuralNetworksModel* model,
                                      ANeuralNetworksOperationType type, uint32_t inputCount,
                                      const uint32_t* inputs, uint32_t outputCount,
                                      const uint32_t* outputs);

// Lists the operands that executions supply and receive. A model needs at least one of each. No
// operand may be listed twice, or be a constant.
int ANeuralNetworksModel_identifyInputsAndOutputs(ANeuralNetworksModel* model, uint32_t inputCount,
                                                  const uint32_t* inputs, uint32_t outputCount,
                                                  const uint32_t* outputs);

// Lets devices compute TENSOR_FLOAT32 with the range and precision of float16. Off by default. The
// setting of the main model holds for the models it refers to. Level 2.
int ANeuralNetworksModel_relaxComputationFloat32toFloat16(ANeuralNetworksModel* model, bool allow);

// Checks the graph as a whole and freezes it. BAD_DATA for a cycle, an operand that is read but has
// no source, or one that has two. A model that failed here can only be freed.
int ANeuralNetworksModel_finish(ANeuralNetworksModel* model);

// Stores, for each operation of a finished model in the order added, whether any of the devices can
// run it. The list must not be empty or name a device twice. Level 3.
int ANeuralNetworksModel_getSupportedOperationsForDevices(
    const ANeuralNetworksModel* model, const ANeuralNetworksDevice* const* devices,
    uint32_t numDevices, bool* supportedOps);

// Compilations ------------------------------------------------------------------------------------

// Begins compiling a finished model for devices of the library's choice. Set any options, then call
// ANeuralNetworksCompilation_finish.
int ANeuralNetworksCompilation_create(ANeuralNetworksModel* model,
                                      ANeuralNetworksCompilation** compilation);
void ANeuralNetworksCompilation_free(ANeuralNetworksCompilation* compilation);

// Begins compiling for these devices and no other. The list must not be empty or name a device
// twice. Finishing fails with BAD_DATA unless they support every operation between them. Level 3.
int ANeuralNetworksCompilation_createForDevices(ANeuralNetworksModel* model,
                                                const ANeuralNetworksDevice* const* devices,
                                                uint32_t numDevices,
                                                ANeuralNetworksCompilation** compilation);

// Hints, with a PreferenceCode, at what to favour. The default is PREFER_FAST_SINGLE_ANSWER.
int ANeuralNetworksCompilation_setPreference(ANeuralNetworksCompilation* compilation,
                                             int32_t preference);

// Hints, with a PriorityCode, at how its executions rank among those of the same program. Level 4.
int ANeuralNetworksCompilation_setPriority(ANeuralNetworksCompilation* compilation, int priority);

// Lets finishing give up with MISSED_DEADLINE_* after `duration`; 0 means never. Needs one device.
// Level 4.
int ANeuralNetworksCompilation_setTimeout(ANeuralNetworksCompilation* compilation,
                                          uint64_t duration);

// Stores the compiled model under `cacheDir`, or loads it from there. `token` is
// ANEURALNETWORKS_BYTE_SIZE_OF_CACHE_TOKEN bytes that the program uses for this model alone. The
// program owns the folder and may empty it at any time. Level 3.
int ANeuralNetworksCompilation_setCaching(ANeuralNetworksCompilation* compilation,
                                          const char* cacheDir, const uint8_t* token);

// Compiles. Call it once; a compilation that failed here can only be freed.
int ANeuralNetworksCompilation_finish(ANeuralNetworksCompilation* compilation);

// The power of two to which the start of this buffer is best aligned. Any alignment that suits the
// element type works. The compilation must be finished. Level 5.
int ANeuralNetworksCompilation_getPreferredMemoryAlignmentForInput(
    const ANeuralNetworksCompilation* compilation, uint32_t index, uint32_t* alignment);
int ANeuralNetworksCompilation_getPreferredMemoryAlignmentForOutput(
    const ANeuralNetworksCompilation* compilation, uint32_t index, uint32_t* alignment);

// The power of two to which the length of this buffer is best rounded up; see
// ANeuralNetworksExecution_enableInputAndOutputPadding. The compilation must be finished. Level 5.
int ANeuralNetworksCompilation_getPreferredMemoryPaddingForInput(
    const ANeuralNetworksCompilation* compilation, uint32_t index, uint32_t* padding);
int ANeuralNetworksCompilation_getPreferredMemoryPaddingForOutput(
    const ANeuralNetworksCompilation* compilation, uint32_t index, uint32_t* padding);

// Preparing an execution --------------------------------------------------------------------------

// One run of a finished compilation; many may run at once. An execution is first prepared, with the
// functions of this section, then computes, then is complete. Preparing it after it has begun to
// compute is BAD_STATE. Do not free it while it computes.
int ANeuralNetworksExecution_create(ANeuralNetworksCompilation* compilation,
                                    ANeuralNetworksExecution** execution);
void ANeuralNetworksExecution_free(ANeuralNetworksExecution* execution);

// Lets a completed execution compute again, on the same buffers. Off by default. Level 5.
int ANeuralNetworksExecution_setReusable(ANeuralNetworksExecution* execution, bool reusable);

// Admits buffers longer than their operands; devices may read and overwrite the excess. Off by
// default. BAD_STATE once any input or output has been bound. Level 5.
int ANeuralNetworksExecution_enableInputAndOutputPadding(ANeuralNetworksExecution* execution,
                                                         bool enable);

// Binds an input, once, to bytes that must stay valid and unchanged while it computes. `length` is
// the operand's exact size, unless padding is enabled. A NULL buffer of length 0 omits an optional
// input.
//
// `type` may be NULL if the model states the whole shape. Otherwise it supplies the missing sizes
// and repeats everything else.
int ANeuralNetworksExecution_setInput(ANeuralNetworksExecution* execution, int32_t index,
                                      const ANeuralNetworksOperandType* type, const void* buffer,
                                      size_t length);
int ANeuralNetworksExecution_setInputFromMemory(ANeuralNetworksExecution* execution, int32_t index,
                                                const ANeuralNetworksOperandType* type,
                                                const ANeuralNetworksMemory* memory, size_t offset,
                                                size_t length);

// Binds an output, once, by the same rules, except that its shape may stay incomplete. The buffer
// may then have any length, and computing returns OUTPUT_INSUFFICIENT_SIZE if that proves too
// short. A NULL buffer of length 0 omits an optional output.
int ANeuralNetworksExecution_setOutput(ANeuralNetworksExecution* execution, int32_t index,
                                       const ANeuralNetworksOperandType* type, void* buffer,
                                       size_t length);
int ANeuralNetworksExecution_setOutputFromMemory(ANeuralNetworksExecution* execution, int32_t index,
                                                 const ANeuralNetworksOperandType* type,
                                                 const ANeuralNetworksMemory* memory, size_t offset,
                                                 size_t length);

// Asks for the times that ANeuralNetworksExecution_getDuration reports. Needs one device. Level 3.
int ANeuralNetworksExecution_setMeasureTiming(ANeuralNetworksExecution* execution, bool measure);

// Lets the computation give up with MISSED_DEADLINE_* once `duration` has passed since it was
// started; 0 means never. Needs one device. Level 4.
int ANeuralNetworksExecution_setTimeout(ANeuralNetworksExecution* execution, uint64_t duration);

// Ends the computation with MISSED_DEADLINE_* if a WHILE loop runs for longer than `duration`,
// which is capped at ANeuralNetworks_getMaximumLoopTimeout. Level 4.
int ANeuralNetworksExecution_setLoopTimeout(ANeuralNetworksExecution* execution, uint64_t duration);

// Computing ---------------------------------------------------------------------------------------

// Computes, and returns when the outputs are ready. BAD_DATA if an input or output is unbound,
// BAD_STATE if the execution is computing or is complete and not reusable, OUTPUT_INSUFFICIENT_SIZE
// if an output did not fit, MISSED_DEADLINE_* after a timeout, and OP_FAILED if an operation cannot
// take the shapes or values that reach it. Level 3.
int ANeuralNetworksExecution_compute(ANeuralNetworksExecution* execution);

// A burst lets devices keep resources between executions of one finished compilation that follow
// each other closely. Level 3.
int ANeuralNetworksBurst_create(ANeuralNetworksCompilation* compilation,
                                ANeuralNetworksBurst** burst);
void ANeuralNetworksBurst_free(ANeuralNetworksBurst* burst);

// Like ANeuralNetworksExecution_compute. BAD_DATA if the burst belongs to another compilation,
// BAD_STATE if it is in use by another execution. Level 3.
int ANeuralNetworksExecution_burstCompute(ANeuralNetworksExecution* execution,
                                          ANeuralNetworksBurst* burst);

// Starts computing and returns at once. Waiting for the event gives the result of the computation.
// The caller frees the event.
int ANeuralNetworksExecution_startCompute(ANeuralNetworksExecution* execution,
                                          ANeuralNetworksEvent** event);

// Like ANeuralNetworksExecution_startCompute, but the computation begins only when all the
// dependencies have happened, and fails if one of them failed. Every output must have a complete
// shape. A `duration` other than 0 is a timeout that counts from then, and needs one device. Level
// 4.
int ANeuralNetworksExecution_startComputeWithDependencies(
    ANeuralNetworksExecution* execution, const ANeuralNetworksEvent* const* dependencies,
    uint32_t num_dependencies, uint64_t duration, ANeuralNetworksEvent** event);

// The shape of an output of a completed execution. If its buffer was too short, these store the
// shape that was needed, as far as it is known, and return OUTPUT_INSUFFICIENT_SIZE. `dimensions`
// must have room for the rank; asking for those of a scalar is BAD_DATA. BAD_STATE if the
// computation failed for another reason. Level 3.
int ANeuralNetworksExecution_getOutputOperandRank(ANeuralNetworksExecution* execution,
                                                  int32_t index, uint32_t* rank);
int ANeuralNetworksExecution_getOutputOperandDimensions(ANeuralNetworksExecution* execution,
                                                        int32_t index, uint32_t* dimensions);

// The time that a DurationCode names, for the latest computation of a completed execution.
// UINT64_MAX if the device cannot tell. BAD_STATE if timing was not asked for. Level 3.
int ANeuralNetworksExecution_getDuration(const ANeuralNetworksExecution* execution,
                                         int32_t durationCode, uint64_t* duration);

// Events ------------------------------------------------------------------------------------------

// Blocks until the event has happened, and returns the result of the work behind it. Any number of
// threads may wait, any number of times.
int ANeuralNetworksEvent_wait(ANeuralNetworksEvent* event);

// Waits for the event, then destroys it.
void ANeuralNetworksEvent_free(ANeuralNetworksEvent* event);

// An event that happens when the descriptor becomes readable: a sync file, an eventfd or anything
// else that can be polled. The caller may close the descriptor afterwards. Level 4.
int ANeuralNetworksEvent_createFromSyncFenceFd(int sync_fence_fd, ANeuralNetworksEvent** event);

// A new descriptor, for the caller to close, that becomes readable with the event. Stores -1 and
// returns BAD_DATA if the event has no fence, like those of ANeuralNetworksExecution_startCompute.
// Level 4.
int ANeuralNetworksEvent_getSyncFenceFd(const ANeuralNetworksEvent* event, int* sync_fence_fd);

#ifdef __cplusplus
}
#endif

#endif
