// nnapi_shim._native: loads and runs plans, and calls single kernels. _native.pyi documents it.
// clang-format off
#include "nnapi_shim/csrc/bridge/real_thread_state.h"
// clang-format on

#include <dlfcn.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels_c/float_mode.h"
#include "nnapi_shim/csrc/bridge/private.h"

namespace py = pybind11;

namespace {

const shim_private* runtime;

const shim_private* open_runtime() {
  const py::object path = py::module_::import("nnapi_shim").attr("library_path")();
  const std::string encoded = py::bytes(py::module_::import("os").attr("fsencode")(path));
  void* library = dlopen(encoded.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* symbol = library == nullptr ? nullptr : dlsym(library, "nnapi_shim_private");
  if (symbol == nullptr) throw py::import_error(dlerror());
  return reinterpret_cast<decltype(&nnapi_shim_private)>(symbol)();
}

// One reference to an object of the runtime.
template <typename T>
struct Owned {
  Owned(T* object, void (*release)(T*)) : pointer(object, release) {
    if (object == nullptr) throw std::bad_alloc();
  }
  T* get() const { return pointer.get(); }
  std::unique_ptr<T, void (*)(T*)> pointer;
};

using Blob = Owned<shim_blob>;
using Plan = Owned<shim_plan>;
using Store = Owned<shim_store>;
using Workspaces = Owned<shim_workspaces>;
using Buffers = std::vector<std::optional<py::buffer>>;

struct KernelError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The addresses of contiguous buffers, which stay exported for as long as this lives.
struct Addresses {
  explicit Addresses(const Buffers& buffers) {
    for (const auto& buffer : buffers) {
      if (buffer) views.push_back(buffer->request());
      if (buffer && !PyBuffer_IsContiguous(views.back().view(), 'C')) {
        throw py::value_error("a buffer is not contiguous");
      }
      pointers.push_back(buffer ? views.back().ptr : nullptr);
    }
  }
  std::vector<py::buffer_info> views;
  std::vector<void*> pointers;
};

// A Python that is shutting down ends any other thread that asks for the GIL, by unwinding it. Our
// destructors would then free objects without the GIL, so the thread stops here until the exit.
template <typename Work>
void taking_gil(Work work) {
  struct Barrier {
    ~Barrier() {
      while (is_unwinding) pause();
    }
    bool is_unwinding = true;
  } barrier;
  work();
  barrier.is_unwinding = false;
}

// Makes a call that may take long, without the GIL.
template <typename Call>
auto unlocked(Call call) {
  PyThreadState* paused = PyEval_SaveThread();
  const auto result = call();
  taking_gil([paused] { PyEval_RestoreThread(paused); });
  return result;
}

std::string message_of(const shim_run_result& result) {
  return std::string(result.where) + ": " + result.cause;
}

// The GPU's failures are a device's, and keep their cause and their code on the way to the caller.
void check_gpu(const shim_run_result& result) {
  if (result.status == SHIM_RUN_OK) return;
  const py::object error = py::module_::import("nnapi_shim.devices.base").attr("GpuError");
  py::set_error(error, error(message_of(result), result.status == SHIM_RUN_OUT_OF_MEMORY));
  throw py::error_already_set();
}

py::tuple open_gpu() {
  shim_gpu gpu;
  check_gpu(unlocked([&] { return runtime->shim_gpu_open(&gpu); }));
  return py::make_tuple(gpu.capability, gpu.multiprocessors, gpu.shared_bytes,
                        gpu.reserved_shared_bytes, gpu.resident_threads, gpu.resident_blocks);
}

Plan load_plan(const py::bytes& image, const std::vector<Blob*>& constants) {
  std::vector<shim_blob*> blobs;
  for (const Blob* constant : constants) blobs.push_back(constant->get());
  const std::string_view bytes = image;
  Plan plan(runtime->shim_plan_load(bytes.data(), bytes.size(), blobs.data(), blobs.size()),
            runtime->shim_plan_release);
  check_gpu(unlocked([&] { return runtime->shim_plan_upload(plan.get()); }));
  return plan;
}

void run_plan(const Plan& plan, const Workspaces& workspaces, const Buffers& inputs,
              const Buffers& outputs, uint64_t deadline_ns, uint64_t loop_timeout_ns) {
  const Addresses in(inputs), out(outputs);
  const shim_run_request request = {in.pointers.data(),
                                    out.pointers.data(),
                                    deadline_ns,
                                    loop_timeout_ns,
                                    nullptr,
                                    nullptr,
                                    nullptr,
                                    nullptr};
  const shim_run_result result =
      unlocked([&] { return runtime->shim_plan_run(plan.get(), workspaces.get(), &request); });
  if (result.status == SHIM_RUN_OK) return;
  if (result.status == SHIM_RUN_OUT_OF_MEMORY) throw std::bad_alloc();
  const std::string message = message_of(result);
  if (result.status == SHIM_RUN_FAILED) throw KernelError(message);
  PyErr_SetString(PyExc_TimeoutError, message.c_str());
  throw py::error_already_set();
}

const nk_kernel* find_kernel(const std::string& name, int isa) {
  const nk_kernel* kernel = runtime->nk_find_kernel(name.c_str(), static_cast<nk_isa>(isa));
  if (kernel == nullptr) throw py::key_error("no kernel is called " + name);
  return kernel;
}

std::vector<const nk_kernel*> all_kernels() {
  std::vector<const nk_kernel*> kernels;
  while (const nk_kernel* kernel = runtime->nk_kernel_at(kernels.size())) kernels.push_back(kernel);
  return kernels;
}

// One call of a kernel, whose channels the pool's threads may share out.
struct KernelCall {
  static void run_part(void* context, uint32_t part, uint32_t) {
    KernelCall& call = *static_cast<KernelCall*>(context);
    nk_range own = call.range;
    own.channel_begin += part * call.part_channels;
    own.channel_end = std::min(own.channel_end, own.channel_begin + call.part_channels);
    const nk_status status = call.kernel.function(call.params, call.args, &own);
    if (status != NK_STATUS_OK) call.status = status;
  }

  nk_status run(uint32_t threads) {
    const int64_t channels = range.channel_end - range.channel_begin;
    if (threads < 2 || channels <= kernel.tile_channels || !runtime->nk_pool_acquire(threads)) {
      return kernel.function(params, args, &range);
    }
    part_channels = std::max<int64_t>(channels / (4 * threads * kernel.tile_channels), 1);
    part_channels *= kernel.tile_channels;
    runtime->nk_pool_run(run_part, this, uint32_t((channels + part_channels - 1) / part_channels));
    runtime->nk_pool_release();
    return status;
  }

  const nk_kernel& kernel;
  const void* params;
  void* const* args;
  nk_range range;
  int64_t part_channels = 0;
  std::atomic<nk_status> status = NK_STATUS_OK;
};

void call_kernel(const nk_kernel& kernel, const py::bytes& params, const Buffers& args,
                 const std::array<int64_t, 4>& bounds, uint32_t threads) {
  if (kernel.isa != runtime->nk_detect_isa(kernel.isa))
    throw py::value_error("this CPU lacks the ISA");
  const std::string_view bytes = params;
  if (bytes.size() != kernel.params_size) throw py::value_error("parameters of another kernel");
  const Addresses addresses(args);
  const nk_range range = {bounds[0], bounds[1], bounds[2], bounds[3]};
  KernelCall call = {kernel, bytes.data(), addresses.pointers.data(), range};
  const nk_float_mode host_mode = nk_enter_kernel_float_mode(false);
  const nk_status status = call.run(threads);
  nk_set_float_mode(host_mode);
  if (status != NK_STATUS_OK) throw KernelError(runtime->nk_status_text(status));
}

// No C++ exception may cross from one stack to the other.
py::object with_deep_stack(const py::object& function, const py::args& arguments) {
  struct Call {
    PyObject *function, *arguments, *result;
  } call = {function.ptr(), arguments.ptr(), nullptr};
  const auto make = [](void* pointer) {
    Call* call = static_cast<Call*>(pointer);
    taking_gil([call] { call->result = PyObject_CallObject(call->function, call->arguments); });
  };
  if (!runtime->shim_with_deep_stack(make, &call)) throw std::bad_alloc();
  if (call.result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(call.result);
}

py::bytes bytes_of(shim_digest digest) {
  return {reinterpret_cast<const char*>(&digest), sizeof digest};
}

shim_digest digest_of(const py::buffer& contents) {
  const Addresses addresses({contents});
  const py::buffer_info& view = addresses.views[0];
  const auto take = [&] {
    shim_digest digest = {};
    runtime->shim_digest_add(&digest, view.ptr, view.size * view.itemsize);
    return digest;
  };
  return view.size < 1 << 18 ? take() : unlocked(take);
}

shim_digest as_digest(const py::bytes& id) {
  const std::string_view bytes = id;
  if (bytes.size() != sizeof(shim_digest)) throw py::value_error("this is no digest");
  shim_digest digest;
  memcpy(&digest, bytes.data(), sizeof digest);
  return digest;
}

std::optional<Store> open_store(const py::bytes& folder, const py::bytes& key) {
  shim_store* store = runtime->shim_store_open(std::string(folder).c_str(), as_digest(key));
  if (store == nullptr) return {};
  return Store(store, runtime->shim_store_close);
}

std::optional<Blob> find_record(const Store& store, const py::bytes& id) {
  shim_blob* blob = runtime->shim_store_find(store.get(), as_digest(id), nullptr);
  if (blob == nullptr) return {};
  runtime->shim_blob_retain(blob);
  return Blob(blob, runtime->shim_blob_release);
}

void add_records(const Store& store, const py::dict& blobs) {
  std::vector<shim_record> records;
  for (const auto& [id, blob] : blobs) {
    records.push_back({as_digest(id.cast<py::bytes>()), {}, blob.cast<Blob&>().get()});
  }
  unlocked([&] { return runtime->shim_store_add(store.get(), records.data(), records.size()); });
}

void put_record(const Store& store, const py::bytes& id, const std::string& contents) {
  runtime->shim_store_put(store.get(), as_digest(id), contents.data(), contents.size());
}

// A plan's input shapes, and the one span that its model lends.
struct PlanRequest {
  PlanRequest(const std::string& bytes, const py::buffer& model)
      : shapes(bytes.size() / sizeof(shim_shape) + 1), view(model.request()) {
    memcpy(shapes.data(), bytes.data(), bytes.size());
  }
  std::vector<shim_shape> shapes;
  py::buffer_info view;
  shim_span span = {static_cast<const char*>(view.ptr), size_t(view.size)};
  shim_spans lent = {&span, 1};
};

std::optional<py::bytes> add_plan(const Store& store, uintptr_t address, const std::string& shapes,
                                  const py::buffer& model) {
  const PlanRequest request(shapes, model);
  auto* compilation = reinterpret_cast<ANeuralNetworksCompilation*>(address);
  shim_digest id;
  const bool is_stored = unlocked([&] {
    return runtime->shim_compilation_store(compilation, request.shapes.data(), store.get(),
                                           &request.lent, true, &id);
  });
  if (!is_stored) return {};
  return bytes_of(id);
}

uintptr_t restore(const Store& store, const py::bytes& id, const std::string& shapes,
                  const py::buffer& model) {
  const PlanRequest request(shapes, model);
  const shim_digest digest = as_digest(id);
  return uintptr_t(unlocked([&] {
    return runtime->shim_compilation_restore(store.get(), &request.lent, digest,
                                             request.shapes.data());
  }));
}

struct ExitDelay {};

// A visit by Python itself.
struct ForkDelay {
  void enter() {
    taking_gil([this] { has_entered = runtime->shim_python_enter(nullptr, &visit) == 0; });
  }
  void exit(const py::args&) {
    if (has_entered) runtime->shim_python_leave(&visit);
  }
  shim_python_visit visit;
  bool has_entered = false;
};

}  // namespace

PYBIND11_MODULE(_native, module) {
  runtime = open_runtime();
  constexpr auto static_lifetime = py::return_value_policy::reference;

  py::register_local_exception<KernelError>(module, "KernelError");

  py::class_<Blob>(module, "Blob", py::buffer_protocol(), py::module_local())
      .def(py::init([](size_t size) {
        return Blob(runtime->shim_blob_create(size), runtime->shim_blob_release);
      }))
      .def_static("borrow",
                  [](const py::buffer& bytes) {
                    const py::buffer_info view = bytes.request();
                    return Blob(runtime->shim_blob_borrow(view.ptr, view.size),
                                runtime->shim_blob_release);
                  })
      .def_property_readonly(
          "digest",
          [](const Blob& blob) { return bytes_of(runtime->shim_blob_digest(blob.get())); })
      .def_buffer([](Blob& blob) {
        return py::buffer_info(static_cast<uint8_t*>(runtime->shim_blob_data(blob.get())),
                               static_cast<py::ssize_t>(runtime->shim_blob_size(blob.get())));
      });

  py::class_<Store>(module, "Store", py::module_local())
      .def_static("open", &open_store)
      .def_property_readonly(
          "is_spoilt",
          [](const Store& store) { return runtime->shim_store_is_spoilt(store.get()); })
      .def("find", &find_record)
      .def("add", &add_records)
      .def("put", &put_record)
      .def("add_plan", &add_plan)
      .def("restore", &restore);

  py::class_<Workspaces>(module, "Workspaces", py::module_local()).def(py::init([] {
    return Workspaces(runtime->shim_workspaces_create(), runtime->shim_workspaces_free);
  }));

  py::class_<Plan>(module, "Plan", py::module_local())
      .def(py::init(&load_plan))
      .def_property_readonly("address", [](const Plan& plan) { return uintptr_t(plan.get()); })
      .def_property_readonly(
          "is_retained",
          [](const Plan& plan) { return runtime->shim_plan_is_retained(plan.get()); })
      .def_property_readonly(
          "is_spoilt", [](const Plan& plan) { return runtime->shim_plan_is_spoilt(plan.get()); })
      .def("watch", [](const Plan& plan,
                       const Store& store) { runtime->shim_plan_watch(plan.get(), store.get()); })
      .def("run", &run_plan);

  py::class_<nk_kernel>(module, "Kernel", py::module_local())
      .def_readonly("name", &nk_kernel::name)
      .def_property_readonly("isa", [](const nk_kernel& kernel) { return int(kernel.isa); })
      .def_readonly("params_size", &nk_kernel::params_size)
      .def_readonly("tile_rows", &nk_kernel::tile_rows)
      .def_readonly("tile_channels", &nk_kernel::tile_channels)
      .def("__call__", &call_kernel, py::arg(), py::arg(), py::arg(), py::arg("threads") = 1);

  py::class_<ExitDelay>(module, "ExitDelay", py::module_local())
      .def(py::init())
      .def("__enter__", [](ExitDelay&) { return runtime->shim_begin_exit_delay(); })
      .def("__exit__", [](ExitDelay&, const py::args&) { runtime->shim_end_exit_delay(); });

  py::class_<ForkDelay>(module, "ForkDelay", py::module_local())
      .def(py::init())
      .def("__enter__", &ForkDelay::enter)
      .def("__exit__", &ForkDelay::exit);

  module.def("digest", [](const py::buffer& contents) { return bytes_of(digest_of(contents)); });
  module.def("settings_digest", [] {
    shim_digest digest = {};
    runtime->shim_digest_settings(&digest);
    return bytes_of(digest);
  });
  module.def("expect_destructors", runtime->shim_expect_destructors);
  module.def("watch_exit", runtime->shim_watch_exit);
  module.def("with_deep_stack", &with_deep_stack);
  module.def("keep_interruption", [](const py::object& error) {
    PyErr_SetObject(py::type::handle_of(error).ptr(), error.ptr());
    runtime->shim_keep_interruption();
  });
  module.def("find_kernel", &find_kernel, static_lifetime);
  module.def("open_gpu", &open_gpu);
  module.def("all_kernels", &all_kernels, static_lifetime);
  module.def("detect_isa", [](int limit) { return int(runtime->nk_detect_isa(nk_isa(limit))); });
  module.def("setting_isa", [] { return int(runtime->shim_setting_isa()); });
  module.def("setting_threads", runtime->shim_setting_threads);
  module.def("setting_lenient", runtime->shim_setting_lenient);
  module.def("setting_drivers", [] {
    const char* paths = runtime->shim_setting_drivers();
    return py::bytes(paths == nullptr ? "" : paths);
  });
  module.def("setting_log", [] { return int(runtime->shim_setting_log()); });
  module.def("log", [](int level, const char* text) {
    runtime->shim_log(static_cast<shim_log_level>(level), text);
  });
}
