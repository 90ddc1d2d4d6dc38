// Runs a float32 TFLite model from C++, with the delegate and without, and compares the outputs.
#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <random>
#include <stdexcept>
#include <vector>

#include "tflite.h"

namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

void require(bool holds, const char* otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

// Every external delegate has these two entry points. Options are pairs of strings.
Owned<TfLiteDelegate> load_delegate(const char* path) {
  using Create = TfLiteDelegate*(const char* const* keys, const char* const* values, size_t count,
                                 void (*report_error)(const char*));
  using Destroy = void(TfLiteDelegate*);

  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
  auto* create = reinterpret_cast<Create*>(dlsym(library, "tflite_plugin_create_delegate"));
  auto* destroy = reinterpret_cast<Destroy*>(dlsym(library, "tflite_plugin_destroy_delegate"));

  const char* keys[] = {"num_threads"};
  const char* values[] = {"2"};
  const auto report = [](const char* cause) { std::fprintf(stderr, "%s\n", cause); };
  Owned<TfLiteDelegate> delegate(create(keys, values, std::size(keys), report), destroy);
  require(delegate != nullptr, "cannot create the delegate");
  return delegate;
}

struct Floats {
  explicit Floats(const TfLiteTensor* tensor) {
    require(tensor != nullptr && TfLiteTensorType(tensor) == kTfLiteFloat32,
            "the model's first input and output must be float32");
    begin = static_cast<float*>(TfLiteTensorData(tensor));
    end = begin + TfLiteTensorByteSize(tensor) / sizeof(float);
  }
  float* begin;
  float* end;
};

// The first output for a seeded first input. A delegate must outlive the interpreter.
std::vector<float> run(const TfLiteModel* model, TfLiteDelegate* delegate) {
  const Owned<TfLiteInterpreterOptions> options(TfLiteInterpreterOptionsCreate(),
                                                TfLiteInterpreterOptionsDelete);
  if (delegate != nullptr) TfLiteInterpreterOptionsAddDelegate(options.get(), delegate);
  const Owned<TfLiteInterpreter> interpreter(TfLiteInterpreterCreate(model, options.get()),
                                             TfLiteInterpreterDelete);
  require(interpreter != nullptr, "cannot create the interpreter");
  require(TfLiteInterpreterAllocateTensors(interpreter.get()) == kTfLiteOk, "cannot allocate");

  std::mt19937 generator;
  std::uniform_real_distribution<float> uniform(-1, 1);
  const Floats input(TfLiteInterpreterGetInputTensor(interpreter.get(), 0));
  std::generate(input.begin, input.end, [&] { return uniform(generator); });
  require(TfLiteInterpreterInvoke(interpreter.get()) == kTfLiteOk, "cannot run the model");
  const Floats output(TfLiteInterpreterGetOutputTensor(interpreter.get(), 0));
  return {output.begin, output.end};
}

}  // namespace

int main(int argc, char** argv) try {
  require(argc == 2, "usage: run_model MODEL.tflite");
  const Owned<TfLiteModel> model(TfLiteModelCreateFromFile(argv[1]), TfLiteModelDelete);
  require(model != nullptr, "cannot read the model");

  const Owned<TfLiteDelegate> delegate = load_delegate(DELEGATE_PATH);
  const std::vector<float> ours = run(model.get(), delegate.get());
  const std::vector<float> theirs = run(model.get(), nullptr);

  float largest = 0, difference = 0;
  for (size_t i = 0; i < ours.size(); i++) {
    largest = std::max(largest, std::abs(ours[i]));
    difference = std::max(difference, std::abs(ours[i] - theirs.at(i)));
  }
  std::printf("outputs: %zu\nlargest: %g\ndifference: %g\n", ours.size(), largest, difference);
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
