// Arm NN through its TFLite parser, from release 20.08 on. ARMNN_MAJOR_VERSION counts interfaces: 22 is 20.08.
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <armnn/ArmNN.hpp>
#include <armnnTfLiteParser/ITfLiteParser.hpp>
#include <climits>
#include <sstream>
#include <thread>

#include "adapter.hpp"

namespace {

const char* dtype_of(armnn::DataType type) {
  switch (type) {
    case armnn::DataType::Float32: return "float32";
    case armnn::DataType::QAsymmU8: return "uint8";
    case armnn::DataType::QAsymmS8:
    case armnn::DataType::QSymmS8: return "int8";
    case armnn::DataType::Signed32: return "int32";
    case armnn::DataType::Boolean: return "bool";
#if ARMNN_MAJOR_VERSION >= 23
    case armnn::DataType::Signed64: return "int64";
#endif
    default: throw std::runtime_error("Arm NN gives an output of a type that edgepipe cannot read");
  }
}

// Debian builds each backend as a file of its own. A folder with only those asked for keeps the others from starting.
class BackendFolder {
 public:
  BackendFolder(const std::vector<std::string>& backends, const std::string& beside) {
    const std::string libraries = absolute(folder_of_library("libarmnn.so"));
    for (const std::string& backend : backends) {
      const std::string name = "/Arm_" + backend + "_backend.so";
      if (access((libraries + name).c_str(), R_OK)) continue;
      if (std::string pattern = beside + "-XXXXXX"; made_.empty() && mkdtemp(pattern.data())) made_.push_back(absolute(pattern));
      if (made_.empty() || symlink((libraries + name).c_str(), (made_[0] + name).c_str())) {
        path = libraries;
        return;
      }
      made_.push_back((path = made_[0]) + name);
    }
  }
  ~BackendFolder() {
    for (auto each = made_.rbegin(); each != made_.rend(); ++each) remove(each->c_str());
  }

  std::string path;

 private:
  static std::string absolute(const std::string& path) {
    char resolved[PATH_MAX];
    return realpath(path.c_str(), resolved) ? resolved : path;
  }

  std::vector<std::string> made_;  // the folder, and the links in it
};

#if ARMNN_MAJOR_VERSION < 24
// These releases have no option for threads, and would use every core.
void set_threads(unsigned threads) {
  void* library = nullptr;
  for (const char* name : {"libarm_compute.so", "libarm_compute.so.20", "libarm_compute.so.21"}) {
    if (!library) library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
  }
  void* get = dlsym(library ? library : RTLD_DEFAULT, "_ZN11arm_compute12CPPScheduler3getEv");
  void* set = dlsym(library ? library : RTLD_DEFAULT, "_ZN11arm_compute12CPPScheduler15set_num_threadsEj");
  if (get && set) return reinterpret_cast<void (*)(void*, unsigned)>(set)(reinterpret_cast<void* (*)()>(get)(), threads);
  if (threads != std::thread::hardware_concurrency()) {
    throw std::runtime_error("this build of Arm NN always uses every core; set `threads` to their number");
  }
}
#endif

class ArmNn : public Adapter {
 public:
  explicit ArmNn(const Json& setup) : runtime_(nullptr, nullptr) {
    const Json& own = setup["options"];
    std::vector<std::string> backends = own["fallback"].texts();
    backends.insert(backends.begin(), backend_used = setup["backend"].text());
    const bool is_half = setup["precision"].text() == "fp16";
    settings.set("backends", backends).set("reduce_fp32_to_fp16", is_half).set("fast_math", own["fast_math"]);
    start(backends, setup["state"].text());
    const auto parser = armnnTfLiteParser::ITfLiteParser::Create();
    armnn::INetworkPtr network(nullptr, nullptr);
    try {
      network = parser->CreateNetworkFromBinaryFile(setup["model"].text().c_str());
    } catch (const armnn::Exception& error) {
      throw std::runtime_error(std::string("Arm NN cannot read the model: ") + error.what());
    }
    for (const std::string& name : setup["inputs"].texts()) bindings_.push_back(parser->GetNetworkInputBindingInfo(0, name));
    answer_.reserve(setup["outputs"].items().size());
    for (const std::string& name : setup["outputs"].texts()) add_output(parser->GetNetworkOutputBindingInfo(0, name));
    load(*network, backends, is_half, static_cast<bool>(own["fast_math"]), setup["threads"].number());
    if (setup["profile"]) runtime_->GetProfiler(network_)->EnableProfiling(true);
  }

  void bind(Sample& inputs) override {
    inputs_.clear();
    for (size_t index = 0; index < inputs.size(); ++index) {
      auto& [id, info] = bindings_[index];
      if (info.GetNumBytes() != inputs[index].bytes.size()) throw std::runtime_error("Arm NN takes an input of another size");
#if ARMNN_MAJOR_VERSION >= 27
      info.SetConstant(true);
#endif
      inputs_.emplace_back(id, armnn::ConstTensor(info, inputs[index].bytes.data()));
    }
  }

  void infer() override {
    if (runtime_->EnqueueWorkload(network_, inputs_, outputs_) != armnn::Status::Success) {
      throw std::runtime_error("Arm NN loaded the model, but cannot run it");
    }
  }

  Json profile() override {
    const auto profiler = runtime_->GetProfiler(network_);
    std::ostringstream events;
    profiler->AnalyzeEventsAndWriteResults(events);
    profiler->EnableProfiling(false);  // or it prints them all as it ends
    return events.str();
  }

  // The file itself says which operators are int8.
  void trace(const std::string&) override {}

 private:
  void start(const std::vector<std::string>& backends, const std::string& state) {
    armnn::ConfigureLogging(true, false, armnn::LogSeverity::Error);
    armnn::IRuntime::CreationOptions options;
    const BackendFolder folder(backends, state);
    options.m_DynamicBackendsPath = folder.path;
    runtime_ = armnn::IRuntime::Create(options);
    for (const std::string& backend : backends) {
      // Optimize would skip it without a word.
      if (!runtime_->GetDeviceSpec().GetSupportedBackends().count(backend)) {
        throw std::runtime_error("this Arm NN has no " + backend + " backend here; name an SDK that has it, " +
                                 "install the device's driver for it, or choose another backend");
      }
    }
  }

  void add_output(const armnn::BindingPointInfo& binding) {
    const armnn::TensorInfo& info = binding.second;
    answer_.push_back({dtype_of(info.GetDataType()), {}, std::vector<char>(info.GetNumBytes())});
    for (unsigned axis = 0; axis < info.GetNumDimensions(); ++axis) answer_.back().shape.push_back(info.GetShape()[axis]);
    outputs_.emplace_back(binding.first, armnn::Tensor(info, answer_.back().bytes.data()));
  }

  void load(const armnn::INetwork& network, const std::vector<std::string>& backends, bool is_half, bool fast_math, unsigned threads) {
#if ARMNN_MAJOR_VERSION >= 24
    const armnn::ModelOptions by_backend = {
        armnn::BackendOptions("CpuAcc", {{"FastMathEnabled", fast_math}, {"NumberOfThreads", threads}}),
        armnn::BackendOptions("GpuAcc", {{"FastMathEnabled", fast_math}}),
    };
#else
    if (fast_math) throw std::runtime_error("`fast_math` needs Arm NN 21.02 or later");
    if (std::count(backends.begin(), backends.end(), "CpuAcc")) set_threads(threads);
#endif
#if ARMNN_MAJOR_VERSION >= 33
    armnn::OptimizerOptionsOpaque options;
    options.SetReduceFp32ToFp16(is_half);
    for (const armnn::BackendOptions& each : by_backend) options.AddModelOption(each);
#else
    armnn::OptimizerOptions options;
    options.m_ReduceFp32ToFp16 = is_half;
#if ARMNN_MAJOR_VERSION >= 24
    options.m_ModelOptions = by_backend;
#endif
#endif
    std::vector<std::string> messages;
    std::string why;
    try {
      auto optimized = armnn::Optimize(network, {backends.begin(), backends.end()}, runtime_->GetDeviceSpec(), options,
                                       armnn::Optional<std::vector<std::string>&>(messages));
      if (optimized && runtime_->LoadNetwork(network_, std::move(optimized), why) == armnn::Status::Success) {
        return note_fallbacks(backends, messages);
      }
    } catch (const std::exception& error) {  // OpenCL's errors come through as they are
      why = error.what();
    }
    const char* driver = backend_used == "GpuAcc" ? "; it needs a Mali GPU and its OpenCL driver" : "";
    const bool has_reference = std::count(backends.begin(), backends.end(), "CpuRef");
    const char* other_way = has_reference ? "; end the model before it with `model.outputs`, or use another runtime"
                                          : "; `options: {fallback: CpuRef}` may run such layers, slowly";
    const std::string remedy = messages.empty() ? driver : other_way;
    throw std::runtime_error("Arm NN cannot load the model on " + backend_used + ": " + (messages.empty() ? why : messages[0]) + remedy);
  }

  // Optimize leaves a message for each layer that a backend turns down.
  void note_fallbacks(const std::vector<std::string>& backends, const std::vector<std::string>& messages) {
    auto turned_down_by = [&messages](const std::string& backend) {
      return std::count_if(messages.begin(), messages.end(), [&backend](const std::string& message) {
        return message.find("not supported on requested backend " + backend) != std::string::npos;
      });
    };
    settings.set("layers_on_fallback", backends.size() > 1 ? turned_down_by(backends[0]) : 0);
    // CpuRef only shows what is right, and its times mean nothing.
    const auto reference = std::find(backends.begin(), backends.end(), "CpuRef");
    if (reference == backends.begin() || (reference != backends.end() && turned_down_by(reference[-1]))) {
      settings.set("emulated", true);
    }
  }

  armnn::IRuntimePtr runtime_;
  armnn::NetworkId network_;
  std::vector<armnn::BindingPointInfo> bindings_;
  armnn::InputTensors inputs_;
  armnn::OutputTensors outputs_;
};

}  // namespace

std::unique_ptr<Adapter> load_model(const Json& setup) { return std::make_unique<ArmNn>(setup); }

std::string runtime_version() {
  return std::string(ARMNN_MAJOR_VERSION == 22 ? "20.08, " : ARMNN_MAJOR_VERSION == 33 && !ARMNN_MINOR_VERSION ? "23.08, " : "") +
         "interface " + ARMNN_VERSION;
}
