// LiteRT's CompiledModel C API. Its wheels and its Android archive have no headers, so what we call is declared here.
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <map>

#include "adapter.hpp"

using Handle = void*;
struct Layout {
  unsigned rank : 7, has_strides : 1;
  int32_t dimensions[8];
  uint32_t strides[8];
};
struct TensorType {
  int element;
  Layout layout;
};

struct Event {
  const char* tag;
  int kind;
  uint64_t started_us, elapsed_us;
  size_t memory[6];
  uint64_t index, subgraph;
  int source;
};

extern "C" {
int LiteRtCreateEnvironment(int, const void*, Handle*);
int LiteRtCreateModelFromFile(Handle, const char*, Handle*);
int LiteRtCreateOptions(Handle*);
int LiteRtSetOptionsHardwareAccelerators(Handle, int);
int LiteRtCreateOpaqueOptions(const char*, void*, void (*)(void*), Handle*);
int LiteRtAddOpaqueOptions(Handle, Handle);
int LiteRtCreateCompiledModel(Handle, Handle, Handle, Handle*);
int LiteRtCompiledModelIsFullyAccelerated(Handle, bool*);
int LiteRtGetModelSignature(Handle, size_t, Handle*);
int LiteRtGetNumSignatureInputs(Handle, size_t*);
int LiteRtGetNumSignatureOutputs(Handle, size_t*);
int LiteRtGetSignatureInputTensorByIndex(Handle, size_t, Handle*);
int LiteRtGetSignatureOutputTensorByIndex(Handle, size_t, Handle*);
int LiteRtGetTensorName(Handle, const char**);
int LiteRtGetRankedTensorType(Handle, TensorType*);
int LiteRtGetCompiledModelInputBufferRequirements(Handle, size_t, size_t, Handle*);
int LiteRtGetCompiledModelOutputBufferRequirements(Handle, size_t, size_t, Handle*);
int LiteRtGetCompiledModelInputTensorLayout(Handle, size_t, size_t, Layout*);
int LiteRtGetCompiledModelOutputTensorLayouts(Handle, size_t, size_t, Layout*, bool);
int LiteRtCreateManagedTensorBufferFromRequirements(Handle, const TensorType*, Handle, Handle*);
int LiteRtCreateManagedTensorBuffer(Handle, int, const TensorType*, size_t, Handle*);
int LiteRtLockTensorBuffer(Handle, void**, int);
int LiteRtUnlockTensorBuffer(Handle);
int LiteRtRunCompiledModel(Handle, size_t, size_t, Handle*, size_t, Handle*);
void LiteRtDestroyEnvironment(Handle);
void LiteRtDestroyModel(Handle);
void LiteRtDestroyOptions(Handle);
void LiteRtDestroyCompiledModel(Handle);
void LiteRtDestroyTensorBuffer(Handle);
// Weak, so that an SDK without a profiler still runs models.
[[gnu::weak]] int LiteRtCompiledModelGetProfiler(Handle, Handle*);
[[gnu::weak]] int LiteRtStartProfiler(Handle);
[[gnu::weak]] int LiteRtGetNumProfilerEvents(Handle, int*);
[[gnu::weak]] int LiteRtGetProfilerEvents(Handle, int, Event*);
}

namespace {

enum { CPU = 1, GPU = 2 };
enum { READ, WRITE };
const int HOST_MEMORY = 1;
const size_t ROOM = 1 << 26;  // bytes for an output whose size only a run can tell
const std::map<int, std::string> DTYPES = {{1, "float32"}, {2, "int32"},    {3, "uint8"},   {4, "int64"},
                                           {6, "bool"},    {7, "int16"},    {9, "int8"},    {11, "float64"},
                                           {13, "uint64"}, {16, "uint32"}, {17, "uint16"}};
const char* const NO_GPU = "; it has no driver for this GPU, or the GPU lacks an operator, as the log says. Or use backend: cpu";

void check(int status, const char* doing = "prepare the model", const char* remedy = "") {
  if (status) throw std::runtime_error(std::string("LiteRT cannot ") + doing + ": status " + std::to_string(status) + remedy);
}

void add_options(Handle options, const char* kind, const std::string& toml) {
  Handle own;
  check(LiteRtCreateOpaqueOptions(kind, strdup(toml.c_str()), free, &own));
  check(LiteRtAddOpaqueOptions(options, own));
}

// The inputs or the outputs, in the order of the model's signature.
struct Side {
  std::vector<std::string> names;
  std::vector<TensorType> types;
  std::vector<Handle> buffers;

  void describe(Handle signature, decltype(LiteRtGetNumSignatureInputs) count_of,
                decltype(LiteRtGetSignatureInputTensorByIndex) tensor_at) {
    size_t count;
    check(count_of(signature, &count));
    types.resize(count), buffers.resize(count);
    for (size_t index = 0; index < count; ++index) {
      Handle tensor;
      const char* name;
      check(tensor_at(signature, index, &tensor));
      check(LiteRtGetTensorName(tensor, &name));
      check(LiteRtGetRankedTensorType(tensor, &types[index]));
      names.push_back(name);
    }
  }

  std::vector<size_t> positions(const std::vector<std::string>& wanted) const {
    std::vector<size_t> found(wanted.size());
    for (size_t index = 0; index < wanted.size(); ++index) {
      while (names.at(found[index]) != wanted[index]) ++found[index];
    }
    return found;
  }
};

// Destroys the newest first.
struct Owned : std::vector<std::unique_ptr<void, void (*)(Handle)>> {
  ~Owned() {
    while (!empty()) pop_back();
  }
};

class LiteRt : public Adapter {
 public:
  explicit LiteRt(const Json& setup) {
    // It came with the release in which loading a model took its present arguments.
    if (!dlsym(RTLD_DEFAULT, "LiteRtCreateModelFromFd")) throw std::runtime_error("the SDK must be LiteRT 2.1.6 or later");
    const bool on_gpu = setup["backend"].text() == "gpu", is_half = setup["precision"].text() == "fp16";
    settings.set("accelerator", setup["backend"]).set("precision", is_half ? "fp16" : "fp32");
    Handle model, options, signature;
    check(LiteRtCreateEnvironment(0, nullptr, &environment_), "start");
    owned_.emplace_back(environment_, LiteRtDestroyEnvironment);
    check(LiteRtCreateModelFromFile(environment_, setup["model"].text().c_str(), &model), "read the model");
    owned_.emplace_back(model, LiteRtDestroyModel);
    check(LiteRtCreateOptions(&options));
    owned_.emplace_back(options, LiteRtDestroyOptions);
    // The GPU alone, since with the CPU beside it LiteRT falls back without a word.
    check(LiteRtSetOptionsHardwareAccelerators(options, on_gpu ? GPU : CPU));
    const std::string threads = std::to_string(static_cast<int>(setup["threads"].number()));
    const std::string toml = on_gpu ? std::string("precision = ") + (is_half ? "1\n" : "2\n")
                                    : "num_threads = " + threads + (is_half ? "\nflags = 4\n" : "\n");
    add_options(options, on_gpu ? "gpu_options" : "xnnpack", toml);
    const bool profiles = setup["profile"] && LiteRtCompiledModelGetProfiler && LiteRtGetProfilerEvents;
    if (profiles) add_options(options, "runtime_options_string", "enable_profiling = true\n");
    check(LiteRtCreateCompiledModel(environment_, model, options, &compiled_), "load the model", on_gpu ? NO_GPU : "");
    owned_.emplace_back(compiled_, LiteRtDestroyCompiledModel);
    bool is_whole = true;
    if (on_gpu) check(LiteRtCompiledModelIsFullyAccelerated(compiled_, &is_whole));
    if (!is_whole) throw std::runtime_error(std::string("LiteRT would run a part of the model on the CPU") + NO_GPU);
    check(LiteRtGetModelSignature(model, 0, &signature));
    inputs_.describe(signature, LiteRtGetNumSignatureInputs, LiteRtGetSignatureInputTensorByIndex);
    outputs_.describe(signature, LiteRtGetNumSignatureOutputs, LiteRtGetSignatureOutputTensorByIndex);
    input_positions_ = inputs_.positions(setup["inputs"].texts());
    output_positions_ = outputs_.positions(setup["outputs"].texts());
    allocate(setup["output_shapes"]);
    if (profiles) check(LiteRtCompiledModelGetProfiler(compiled_, &profiler_), "profile");
    backend_used = setup["backend"].text();
  }

  void bind(Sample& inputs) override { bound_ = &inputs; }

  void infer() override {
    if (profiler_) check(LiteRtStartProfiler(profiler_), "profile");  // which forgets the last run
    for (size_t index = 0; index < bound_->size(); ++index) {
      const std::vector<char>& bytes = (*bound_)[index].bytes;
      use(inputs_.buffers[input_positions_[index]], WRITE, [&](void* data) { memcpy(data, bytes.data(), bytes.size()); });
    }
    check(LiteRtRunCompiledModel(compiled_, 0, inputs_.buffers.size(), inputs_.buffers.data(), outputs_.buffers.size(),
                                 outputs_.buffers.data()),
          "run the model");
    if (has_open_shapes_) read_output_layouts();
    // On a GPU, only reading waits for the work.
    for (size_t index = 0; index < answer_.size(); ++index) {
      const Layout& layout = outputs_.types[output_positions_[index]].layout;
      answer_[index].shape.assign(layout.dimensions, layout.dimensions + layout.rank);
      use(outputs_.buffers[output_positions_[index]], READ, [&](void* data) { answer_[index].fill(data); });
    }
    if (profiler_) runs_.add(events());
  }

  Json profile() override { return profiler_ ? runs_ : Json(); }

  // The file itself says which operators are int8.
  void trace(const std::string&) override {}

 private:
  Json events() const {
    int count;
    check(LiteRtGetNumProfilerEvents(profiler_, &count), "profile");
    std::vector<Event> events(count);
    check(LiteRtGetProfilerEvents(profiler_, count, events.data()), "profile");
    Json found = Json::list();
    for (const Event& each : events) {
      found.add(Json::list().add(each.tag).add(each.kind).add(each.elapsed_us).add(each.index).add(each.subgraph));
    }
    return found;
  }

  void allocate(const Json& output_shapes) {
    Handle needs;
    for (size_t index = 0; index < inputs_.names.size(); ++index) {
      TensorType& type = inputs_.types[index];
      check(LiteRtGetCompiledModelInputTensorLayout(compiled_, 0, index, &type.layout));
      check(LiteRtGetCompiledModelInputBufferRequirements(compiled_, 0, index, &needs));
      check(LiteRtCreateManagedTensorBufferFromRequirements(environment_, &type, needs, &inputs_.buffers[index]));
      owned_.emplace_back(inputs_.buffers[index], LiteRtDestroyTensorBuffer);
    }
    read_output_layouts();
    for (size_t index = 0; index < outputs_.names.size(); ++index) {
      const TensorType& type = outputs_.types[index];
      if (output_shapes[outputs_.names[index]]) {
        check(LiteRtGetCompiledModelOutputBufferRequirements(compiled_, 0, index, &needs));
        check(LiteRtCreateManagedTensorBufferFromRequirements(environment_, &type, needs, &outputs_.buffers[index]));
      } else {
        has_open_shapes_ = true;
        check(LiteRtCreateManagedTensorBuffer(environment_, HOST_MEMORY, &type, ROOM, &outputs_.buffers[index]));
      }
      owned_.emplace_back(outputs_.buffers[index], LiteRtDestroyTensorBuffer);
    }
    for (size_t position : output_positions_) answer_.push_back({DTYPES.at(outputs_.types[position].element), {}, {}});
  }

  void read_output_layouts() {
    std::vector<Layout> layouts(outputs_.types.size());
    check(LiteRtGetCompiledModelOutputTensorLayouts(compiled_, 0, layouts.size(), layouts.data(), false));
    for (size_t index = 0; index < layouts.size(); ++index) outputs_.types[index].layout = layouts[index];
  }

  template <typename Work>
  static void use(Handle buffer, int mode, Work work) {
    void* data;
    check(LiteRtLockTensorBuffer(buffer, &data, mode), "reach a tensor");
    work(data);
    check(LiteRtUnlockTensorBuffer(buffer), "reach a tensor");
  }

  Owned owned_;
  Handle environment_, compiled_, profiler_ = nullptr;
  Json runs_ = Json::list();
  Side inputs_, outputs_;
  std::vector<size_t> input_positions_, output_positions_;
  bool has_open_shapes_ = false;
  Sample* bound_ = nullptr;
};

}  // namespace

std::unique_ptr<Adapter> load_model(const Json& setup) { return std::make_unique<LiteRt>(setup); }

std::string runtime_version() { return "2.x"; }  // the library does not say
