// ONNX Runtime through its C API, so that a library works with its own headers or any older ones.
#include <onnxruntime_c_api.h>

#include "adapter.hpp"

namespace {

const char* const EXACT_INT8 = "session.x64quantprecision";
const char* const QNN = "QNNExecutionProvider";
// By ONNX's number for each type.
const std::vector<std::string> DTYPES = {"",      "float32", "uint8", "int8", "uint16",  "int16",  "int32",
                                         "int64", "",        "bool",  "",     "float64", "uint32", "uint64"};
const OrtApi* api;

void check(OrtStatus* status, const std::string& doing = "start") {
  if (!status) return;
  const std::string message = api->GetErrorMessage(status);
  api->ReleaseStatus(status);
  throw std::runtime_error("ONNX Runtime cannot " + doing + ": " + message);
}

struct Values {
  std::vector<OrtValue*> each;
  ~Values() { reset(0); }
  void reset(size_t count) {
    for (OrtValue* value : each) api->ReleaseValue(value);
    each.assign(count, nullptr);
  }
};

class Session {
 public:
  Session(std::vector<std::string> inputs, std::vector<std::string> outputs)
      : input_names_(std::move(inputs)), output_names_(std::move(outputs)) {
    for (const std::string& name : input_names_) input_pointers_.push_back(name.c_str());
    for (const std::string& name : output_names_) output_pointers_.push_back(name.c_str());
    check(api->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory_));
  }
  ~Session() {
    outputs_.reset(0);
    api->ReleaseSession(handle);
    api->ReleaseMemoryInfo(memory_);
  }

  void bind(Sample& sample) {
    inputs_.reset(sample.size());
    for (size_t index = 0; index < sample.size(); ++index) {
      Tensor& tensor = sample[index];
      int type = 0;
      while (DTYPES.at(type) != tensor.dtype) ++type;
      check(api->CreateTensorWithDataAsOrtValue(memory_, tensor.bytes.data(), tensor.bytes.size(), tensor.shape.data(),
                                                tensor.shape.size(), static_cast<ONNXTensorElementDataType>(type),
                                                &inputs_.each[index]));
    }
  }

  void run() {
    outputs_.reset(output_names_.size());
    OrtStatus* status = api->Run(handle, nullptr, input_pointers_.data(), inputs_.each.data(), input_names_.size(),
                                 output_pointers_.data(), output_names_.size(), outputs_.each.data());
    if (status) check(status, "run the model");
  }

  const Sample& read(Sample& sample) const {
    sample.resize(outputs_.each.size());
    for (size_t index = 0; index < sample.size(); ++index) {
      OrtValue* value = outputs_.each[index];
      Tensor& tensor = sample[index];
      OrtTensorTypeAndShapeInfo* info;
      ONNXTensorElementDataType type;
      size_t rank;
      void* data;
      check(api->GetTensorTypeAndShape(value, &info));
      check(api->GetTensorElementType(info, &type));
      check(api->GetDimensionsCount(info, &rank));
      tensor.dtype = DTYPES.at(type);
      tensor.shape.resize(rank);
      check(api->GetDimensions(info, tensor.shape.data(), rank));
      api->ReleaseTensorTypeAndShapeInfo(info);
      check(api->GetTensorMutableData(value, &data));
      tensor.fill(data);
    }
    return sample;
  }

  OrtSession* handle = nullptr;

 private:
  std::vector<std::string> input_names_, output_names_;
  std::vector<const char*> input_pointers_, output_pointers_;
  OrtMemoryInfo* memory_;
  Values inputs_, outputs_;
};

class OnnxRuntime : public Adapter {
 public:
  explicit OnnxRuntime(const Json& setup) : setup_(setup), on_npu_(setup["backend"].text() == "htp") {
    if (setup["backend"].text() != "cpu" && !on_npu_) {
      throw std::runtime_error("the native runner has ONNX Runtime's cpu backend only");
    }
    api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    if (!api) throw std::runtime_error("the SDK's library is older than its headers; take both from one release");
    check(api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "edgepipe", &environment_));
    check(api->DisableTelemetryEvents(environment_));
    backend_used = setup["backend"].text();
    if (on_npu_) {
      load_on_npu();
      return;
    }
    entries_ = setup["options"]["session"];
    const std::string optimization = setup["options"]["optimization"].text();
    settings.set("provider", "CPUExecutionProvider").set("optimization", optimization);
    if (setup["precision"].text() == "int8") {
      // As it loads, ONNX Runtime would quantize a float layer that stands between two int8 ones.
      Json usual = Json::object().set("optimization.disable_specified_optimizers", "WeightBiasQuantization");
      for (const std::string& key : entries_.keys()) usual.set(key, entries_[key]);
      entries_ = usual;
      Json exact = Json::object().set(EXACT_INT8, "1");
      for (const std::string& key : entries_.keys()) exact.set(key, entries_[key]);
      settings.set("session_on_x86_without_vnni", exact);
      if (saturates()) entries_ = exact;
    }
    settings.set("session", entries_);
    const auto made = options(optimization);
    if (setup["profile"]) check(api->EnableProfiling(made.get(), "profile"));
    load(made.get());
  }

  void bind(Sample& inputs) override { session_->bind(*(bound_ = &inputs)); }
  void infer() override { session_->run(); }
  const Sample& outputs() override { return session_->read(answer_); }

  void trace(const std::string& folder) override {
    if (on_npu_) return;  // it is all one compiled node
    // The level above this one only changes layouts, and its padded channels would count as work.
    const std::string level = setup_["options"]["optimization"].text();
    const auto traced = options(level == "all" ? "extended" : level);
    check(api->EnableProfiling(traced.get(), (folder + "/profile").c_str()));
    check(api->SetOptimizedModelFilePath(traced.get(), (folder + "/optimized.onnx").c_str()));
    check(api->AddSessionConfigEntry(traced.get(), "session.optimized_model_external_initializers_file_name", "weights"));
    load(traced.get());
    session_->bind(*bound_);
    session_->run();
    rename(end_profiling(), (folder + "/profile.json").c_str());
    remove((folder + "/weights").c_str());
  }

  Json profile() override {
    std::ifstream file(end_profiling());
    return std::string(std::istreambuf_iterator<char>(file), {});
  }

 private:
  // Returns the file that it wrote.
  const char* end_profiling() {
    OrtAllocator* allocator;
    char* file;
    check(api->GetAllocatorWithDefaultOptions(&allocator));
    check(api->SessionEndProfiling(session_->handle, allocator, &file));
    return file;
  }

  std::shared_ptr<OrtSessionOptions> options(const std::string& level) const {
    OrtSessionOptions* made;
    check(api->CreateSessionOptions(&made));
    check(api->SetIntraOpNumThreads(made, setup_["threads"].number()));
    check(api->SetSessionGraphOptimizationLevel(made, level == "all"        ? ORT_ENABLE_ALL
                                                      : level == "extended" ? ORT_ENABLE_EXTENDED
                                                      : level == "basic"    ? ORT_ENABLE_BASIC
                                                                            : ORT_DISABLE_ALL));
    for (const std::string& key : entries_.keys()) {
      check(api->AddSessionConfigEntry(made, key.c_str(), entries_[key].text().c_str()));
    }
    for (const std::string& path : setup_.has("plugins") ? setup_["plugins"].texts() : std::vector<std::string>()) {
      check(api->RegisterCustomOpsLibrary_V2(made, path.c_str()), "load the plugin " + path.substr(path.rfind('/') + 1));
    }
    return {made, api->ReleaseSessionOptions};
  }

  void load(const OrtSessionOptions* options) {
    session_ = std::make_unique<Session>(setup_["inputs"].texts(), setup_["outputs"].texts());
    check(api->CreateSession(environment_, setup_["model"].text().c_str(), options, &session_->handle), "load the model");
  }

  // For the qnn runtime. The provider is built into ONNX Runtime's Android library for QNN, and a plug-in elsewhere.
  void load_on_npu() {
    const std::string libraries = folder_of_library("libonnxruntime.so");
    const std::string for_dsp = libraries + ";/vendor/lib/rfsa/adsp;/system/lib/rfsa/adsp;/usr/lib/rfsa/adsp;/dsp";
    setenv("ADSP_LIBRARY_PATH", for_dsp.c_str(), 1);
    entries_ = Json::object().set("session.disable_cpu_ep_fallback", "1");
    const std::string backend = libraries + "/libQnnHtp.so", plugin = libraries + "/libonnxruntime_providers_qnn.so";
    const char* keys[] = {"backend_path", "offload_graph_io_quantization", "htp_performance_mode"};
    const char* values[] = {backend.c_str(), "0", setup_["options"]["performance"].text().c_str()};
    settings.set("provider", QNN).set("optimization", "all").set("session", entries_);
    settings.set("provider_options", Json::object().set(keys[1], values[1]).set(keys[2], values[2]));
    const auto made = options("all");
    bool is_added = false;
#if ORT_API_VERSION >= 22
    if (std::ifstream(plugin)) {
      const OrtEpDevice* const* devices;
      size_t count;
      static bool is_registered = false;  // the environment is the whole process's
      if (!is_registered) check(api->RegisterExecutionProviderLibrary(environment_, QNN, plugin.c_str()), "use QNN");
      is_registered = true;
      check(api->GetEpDevices(environment_, &devices, &count));
      for (size_t index = 0; index < count && !is_added; ++index) {
        if (!(is_added = api->EpDevice_EpName(devices[index]) == std::string(QNN))) continue;
        check(api->SessionOptionsAppendExecutionProvider_V2(made.get(), environment_, devices + index, 1, keys, values, 3), "use QNN");
      }
    }
#endif
    if (!is_added) check(api->SessionOptionsAppendExecutionProvider(made.get(), "QNN", keys, values, 3), "use QNN");
    load(made.get());
  }

  // Whether this CPU's int8 kernels overflow, as those for x86 without VNNI do.
  bool saturates() const {
#if defined(__x86_64__) || defined(__i386__)
    // y = MatMulInteger(a: uint8, b: int8)
    static const char model[] =
        "\010\010:>\n\030\n\001a\n\001b\022\001y\"\rMatMulInteger\022\001gZ\t\n\001a\022\004\n\002\010\002Z\t\n\001b\022"
        "\004\n\002\010\003b\t\n\001y\022\004\n\002\010\006B\004\n\000\020\021";
    Sample inputs = {{"uint8", {16, 64}, std::vector<char>(1024, '\xff')}, {"int8", {64, 16}, std::vector<char>(1024, 127)}};
    Sample answer;
    Session product({"a", "b"}, {"y"});
    check(api->CreateSessionFromArray(environment_, model, sizeof model - 1, options("all").get(), &product.handle));
    product.bind(inputs);
    product.run();
    return *reinterpret_cast<const int32_t*>(product.read(answer)[0].bytes.data()) != 255 * 127 * 64;
#else
    return false;
#endif
  }

  Json setup_, entries_;
  bool on_npu_;
  OrtEnv* environment_;
  std::unique_ptr<Session> session_;
  Sample* bound_ = nullptr;
};

}  // namespace

std::unique_ptr<Adapter> load_model(const Json& setup) { return std::make_unique<OnnxRuntime>(setup); }

std::string runtime_version() { return OrtGetApiBase()->GetVersionString(); }
