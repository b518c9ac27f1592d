// MNN through its Module API, which also runs models with branches and loops.
#include <MNN/Interpreter.hpp>
#include <MNN/expr/ExprCreator.hpp>
#include <MNN/expr/Module.hpp>
#include <cstring>
#include <map>

#include "adapter.hpp"

namespace {

using namespace MNN::Express;

const std::map<std::string, MNNForwardType> FORWARD_TYPES = {
    {"cpu", MNN_FORWARD_CPU},       {"metal", MNN_FORWARD_METAL},   {"cuda", MNN_FORWARD_CUDA},
    {"opencl", MNN_FORWARD_OPENCL}, {"vulkan", MNN_FORWARD_VULKAN},
};
const std::map<std::string, int> LEVELS = {{"normal", 0}, {"high", 1}, {"low", 2}};
const std::map<std::string, halide_type_t> TYPES = {
    {"float32", halide_type_of<float>()},
    {"int32", halide_type_of<int32_t>()},
    {"uint8", halide_type_of<uint8_t>()},
    {"int8", halide_type_of<int8_t>()},
};

template <typename From, typename To>
void convert(Tensor& tensor, const char* dtype) {
  const From* values = reinterpret_cast<const From*>(tensor.bytes.data());
  const std::vector<To> narrow(values, values + tensor.count());
  for (size_t index = 0; std::is_integral<To>::value && index < narrow.size(); ++index) {
    if (static_cast<double>(narrow[index]) != static_cast<double>(values[index])) {
      throw std::runtime_error("an input holds values past 32 bits, which MNN cannot take");
    }
  }
  tensor.dtype = dtype;
  tensor.fill(narrow.data());
}

// MNN has no 64-bit, 16-bit or boolean tensors.
void narrow(Tensor& tensor) {
  if (tensor.dtype == "float64") convert<double, float>(tensor, "float32");
  if (tensor.dtype == "int64") convert<int64_t, int32_t>(tensor, "int32");
  if (tensor.dtype == "uint64") convert<uint64_t, int32_t>(tensor, "int32");
  if (tensor.dtype == "uint32") convert<uint32_t, int32_t>(tensor, "int32");
  if (tensor.dtype == "int16") convert<int16_t, int32_t>(tensor, "int32");
  if (tensor.dtype == "uint16") convert<uint16_t, int32_t>(tensor, "int32");
  if (tensor.dtype == "bool") convert<uint8_t, int32_t>(tensor, "int32");
}

std::string dtype_of(halide_type_t type) {
  return (type.code == halide_type_float ? "float" : type.code == halide_type_int ? "int" : "uint") + std::to_string(type.bits);
}

// Only the Session API calls back around each command.
class Profiled {
 public:
  // Null for a model that it cannot run: one with branches, loops or open shapes.
  static std::unique_ptr<Profiled> open(const Json& setup, const MNN::ScheduleConfig& config, const Sample& sample) {
    auto made = std::make_unique<Profiled>();
    MNN::Interpreter* interpreter = MNN::Interpreter::createFromFile(setup["model"].text().c_str());
    made->interpreter_.reset(interpreter, MNN::Interpreter::destroy);
    MNN::Session* session = made->session_ = interpreter ? interpreter->createSession(config) : nullptr;
    if (!session) return nullptr;
    for (const std::string& name : setup["inputs"].texts()) {
      const std::vector<int64_t>& shape = sample[made->inputs_.size()].shape;
      made->inputs_.push_back(interpreter->getSessionInput(session, name.c_str()));
      if (!made->inputs_.back()) return nullptr;
      interpreter->resizeTensor(made->inputs_.back(), INTS(shape.begin(), shape.end()));
    }
    interpreter->resizeSession(session);
    for (const std::string& name : setup["outputs"].texts()) {
      made->outputs_.push_back(interpreter->getSessionOutput(session, name.c_str()));
      if (!made->outputs_.back()) return nullptr;
    }
    return interpreter->runSession(session) == MNN::NO_ERROR ? std::move(made) : nullptr;
  }

  void infer(const Sample& sample, const std::string& where) {
    for (size_t index = 0; index < inputs_.size(); ++index) {
      MNN::Tensor host(inputs_[index], inputs_[index]->getDimensionType());
      memcpy(host.host<char>(), sample[index].bytes.data(), sample[index].bytes.size());
      inputs_[index]->copyFromHostTensor(&host);
    }
    Json calls = Json::list();
    double started = 0;
    using Tensors = std::vector<MNN::Tensor*>;
    auto before = [&started](const Tensors&, const MNN::OperatorInfo*) { return started = now_ms(), true; };
    auto after = [&](const Tensors&, const MNN::OperatorInfo* op) {
      const double elapsed = now_ms() - started;
      return calls.add(layer_call(op->name(), op->type(), where, elapsed)), true;
    };
    if (interpreter_->runSessionWithCallBackInfo(session_, before, after) != MNN::NO_ERROR) {
      throw std::runtime_error("MNN loaded the model, but cannot run it");
    }
    runs.add(std::move(calls));
  }

  Sample outputs() const {
    Sample sample;
    for (const MNN::Tensor* output : outputs_) {
      MNN::Tensor host(output, output->getDimensionType());
      output->copyToHostTensor(&host);
      const INTS shape = host.shape();
      sample.push_back({dtype_of(host.getType()), {shape.begin(), shape.end()}, {}});
      sample.back().fill(host.host<char>());
    }
    return sample;
  }

  Json runs = Json::list();

 private:
  std::shared_ptr<MNN::Interpreter> interpreter_;
  MNN::Session* session_ = nullptr;
  std::vector<MNN::Tensor*> inputs_, outputs_;
};

class Mnn : public Adapter {
 public:
  explicit Mnn(const Json& setup) : setup_(setup), model_(setup["model"].text()), output_count_(setup["outputs"].items().size()) {
    const std::string backend = setup["backend"].text();
    settings.set("backend", backend).set("precision", setup["precision"].text() == "fp16" ? "low" : "high");
    settings.set("power", setup["options"]["power"]).set("memory", setup["options"]["memory"]);
    auto level = [this](const char* key) { return LEVELS.at(settings[key].text()); };
    modes_.precision = static_cast<MNN::BackendConfig::PrecisionMode>(level("precision"));
    modes_.power = static_cast<MNN::BackendConfig::PowerMode>(level("power"));
    modes_.memory = static_cast<MNN::BackendConfig::MemoryMode>(level("memory"));
    config_.backendConfig = &modes_;
    config_.type = FORWARD_TYPES.at(backend);
    // On a GPU this field is a mask of modes, in which 1 would switch tuning off.
    config_.numThread = backend == "cpu" ? static_cast<int>(setup["threads"].number()) : MNN_GPU_TUNING_WIDE;
    runtime_.reset(Executor::RuntimeManager::createRuntimeManager(config_), Executor::RuntimeManager::destroy);
    int used[2] = {-1, -1};
    if (runtime_) runtime_->getInfo(MNN::Interpreter::BACKENDS, used);
    if ((used[0] == MNN_FORWARD_CPU_EXTENSION ? MNN_FORWARD_CPU : used[0]) != config_.type) {
      throw std::runtime_error("MNN has no " + backend + " backend here, and would run on the CPU; " +
                               "use a device with its driver and an SDK that has it, or use backend: cpu");
    }
    backend_used = backend;
    if (backend != "cpu") runtime_->setCache(setup["state"].text());
    module_.reset(Module::load(setup["inputs"].texts(), setup["outputs"].texts(), model_.c_str(), runtime_), Module::destroy);
    if (!module_) throw std::runtime_error("MNN cannot load the model; the SDK may be older than the converter");
  }

  void bind(Sample& inputs) override {
    bound_ = &inputs;
    for (Tensor& tensor : inputs) narrow(tensor);
    if (setup_["profile"]) profiled_ = Profiled::open(setup_, config_, inputs);
    for (size_t index = inputs_.size(); index < inputs.size(); ++index) {
      const Tensor& tensor = inputs[index];
      // MNN takes an input in another order than the model's without a word, and misreads it.
      const Dimensionformat order = module_->getInfo()->inputs.at(index).order;
      inputs_.push_back(_Input(INTS(tensor.shape.begin(), tensor.shape.end()), order == NHWC ? NHWC : NCHW, TYPES.at(tensor.dtype)));
      fed_.push_back(order == NC4HW4 ? _Convert(inputs_.back(), NC4HW4) : inputs_.back());
    }
  }

  void infer() override {
    if (profiled_) return profiled_->infer(*bound_, backend_used);
    for (size_t index = 0; index < inputs_.size(); ++index) {
      const std::vector<char>& bytes = (*bound_)[index].bytes;
      memcpy(inputs_[index]->writeMap<char>(), bytes.data(), bytes.size());
    }
    outputs_.clear();
    outputs_ = module_->onForward(fed_);
    bool whole = outputs_.size() == output_count_;
    for (VARP& output : outputs_) {
      const Variable::Info* info = output.get() ? output->getInfo() : nullptr;
      if (info && info->order == NC4HW4) output = _Convert(output, NCHW);
      // On a GPU, only reading waits for the work.
      whole = whole && info && (output->getInfo()->size == 0 || output->readMap<char>());
    }
    if (!whole) throw std::runtime_error("MNN loaded the model, but cannot run it");
  }

  Json profile() override { return profiled_ ? profiled_->runs : Json(); }

  const Sample& outputs() override {
    if (profiled_) return answer_ = profiled_->outputs();
    answer_.resize(outputs_.size());
    for (size_t index = 0; index < answer_.size(); ++index) {
      const Variable::Info& info = *outputs_[index]->getInfo();
      answer_[index].dtype = dtype_of(info.type);
      answer_[index].shape.assign(info.dim.begin(), info.dim.end());
      info.size ? answer_[index].fill(outputs_[index]->readMap<char>()) : answer_[index].bytes.clear();
    }
    return answer_;
  }

  // Only the Session API names its commands.
  void trace(const std::string& folder) override {
    outputs_.clear();
    module_.reset();
    std::shared_ptr<MNN::Interpreter> interpreter(MNN::Interpreter::createFromFile(model_.c_str()), MNN::Interpreter::destroy);
    MNN::Session* session = interpreter ? interpreter->createSession(config_) : nullptr;
    Json commands = Json::list();
    using Tensors = std::vector<MNN::Tensor*>;
    auto skip_arithmetic = [](const Tensors&, const MNN::OperatorInfo*) { return false; };
    auto record = [&commands](const Tensors&, const MNN::OperatorInfo* op) {
      return commands.add(Json::list().add(op->name()).add(op->type()).add(op->flops())), true;
    };
    if (session && interpreter->runSessionWithCallBackInfo(session, skip_arithmetic, record) == MNN::NO_ERROR) {
      (create(folder + "/commands.json") << commands.dump()).close();
    }
  }

  void save_state() override {
    if (backend_used != "cpu" && bound_) runtime_->updateCache();
  }

 private:
  Json setup_;
  std::string model_;
  size_t output_count_;
  MNN::BackendConfig modes_;
  MNN::ScheduleConfig config_;
  std::shared_ptr<Executor::RuntimeManager> runtime_;
  std::shared_ptr<Module> module_;
  std::vector<VARP> inputs_, fed_, outputs_;
  std::unique_ptr<Profiled> profiled_;
  Sample* bound_ = nullptr;
};

}  // namespace

std::unique_ptr<Adapter> load_model(const Json& setup) { return std::make_unique<Mnn>(setup); }

std::string runtime_version() { return MNN::getVersion(); }
