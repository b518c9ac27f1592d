#include <utility>

#include "adapter.hpp"
#include "files.hpp"
#include "my_model.hpp"
#include "ports.hpp"
#include "preprocess.hpp"
#include "tasks.hpp"

namespace my_model {

size_t TensorView::count() const { return count_of(shape); }

size_t TensorView::bytes() const {
  return count() * with_type(dtype, [](auto zero) { return sizeof zero; });
}

void TensorView::read(double* values) const {
  with_type(dtype, [&](auto zero) { std::copy_n(static_cast<const decltype(zero)*>(data), count(), values); });
}

void TensorView::write(const double* values) const {
  with_type(dtype, [&](auto zero) {
    using Type = decltype(zero);
    std::transform(values, values + count(), static_cast<Type*>(data), [this](double value) {
      using Limits = std::numeric_limits<Type>;
      const double beyond = static_cast<double>(Limits::max()) + 1;
      if (Limits::is_integer && !(value >= Limits::lowest() && value < beyond && value == std::trunc(value))) {
        throw std::invalid_argument(name + " is " + dtype + ", which cannot hold " + std::to_string(value));
      }
      return static_cast<Type>(value);
    });
  });
}

namespace {

Tensor allocate(const Json& described) {
  Tensor tensor{described["dtype"].text(), numbers_of(described["shape"]), {}};
  tensor.bytes.resize(tensor.count() * tensor.item_size());
  return tensor;
}

// Assigning, unlike constructing, uses the memory that the view has.
void point(std::vector<TensorView>& views, const Sample& sample) {
  for (size_t index = 0; index < views.size(); ++index) {
    views[index].dtype = sample.at(index).dtype;
    views[index].shape = sample[index].shape;
    views[index].data = const_cast<char*>(sample[index].bytes.data());
  }
}

// Inputs or outputs: as the original model has them, and as the deployed file does.
struct Side {
  std::vector<Port> ports;
  std::vector<TensorView> original, own;

  explicit Side(const Json& tensors) {
    for (const Json& tensor : tensors.items()) {
      ports.emplace_back(tensor);
      original.push_back({tensor["name"].text(), tensor["dtype"].text(), {0}});
      own.push_back({tensor["in_file"]["name"].text(), "", {}});
    }
  }
};

}  // namespace

class Model::Implementation {
 public:
  Implementation(const std::string& folder, const Json& config, Network network)
      : inputs(config["inputs"]), outputs(config["outputs"]), decoder_(config), network_(std::move(network)) {
    for (const Json& input : config["inputs"].items()) {
      originals_.push_back(allocate(input));
      fed_.push_back(allocate(input["in_file"]));
    }
    point(inputs.original, originals_);
    for (size_t index = 0; index < fed_.size(); ++index)
      prepare(config["inputs"].items()[index], inputs.original[index]);
    if (network_) {
      for (const Json& output : config["outputs"].items()) {
        if (!output["in_file"]["shape"]) throw std::runtime_error("a Network needs outputs of a fixed shape");
        answer_.push_back(allocate(output["in_file"]));
      }
      point(outputs.own, answer_);
    } else {
      load(folder, config);
    }
    point(inputs.own, fed_);  // binding may have narrowed their types
    std::ifstream labels(folder + "/labels.txt");
    for (std::string line; std::getline(labels, line);) class_names.push_back(line.substr(0, line.find('\r')));
  }

  const Result& run(const Placement& placement) {
    for (size_t index = 0; index < fed_.size(); ++index)
      inputs.ports[index].to_file(inputs.original[index], inputs.own[index]);
    if (network_) {
      network_(inputs.own, outputs.own);
    } else {
      adapter_->infer();
      point(outputs.own, adapter_->outputs());
      if (!std::exchange(has_run_, true)) adapter_->save_state();
    }
    for (size_t index = 0; index < outputs.own.size(); ++index)
      outputs.ports[index].from_file(outputs.own[index], outputs.original[index]);
    placement_ = placement;
    return decode();
  }

  const Result& decode() {
    return placement_ ? decoder_.decode(outputs.original, *placement_) : throw std::logic_error("call infer() first");
  }

  Side inputs, outputs;
  std::vector<Preprocessor> preprocessors;
  std::vector<std::string> class_names;

 private:
  void prepare(const Json& input, const TensorView& tensor) {
    if (input["image"]) preprocessors.emplace_back(input["image"], tensor);
    if (input["value"]) {
      const std::vector<Json>& stated = input["value"].items();
      std::vector<double> values(tensor.count());
      for (size_t index = 0; index < values.size(); ++index)
        values[index] = stated.at(stated.size() > 1 ? index : 0).number();
      tensor.write(values.data());
    }
  }

  void load(const std::string& folder, const Json& config) {
    if (!config["setup"])
      throw std::runtime_error("this project has no built-in runtime; give the Model a Network, or use `make run`");
    Json setup = config["setup"], plugins = Json::list(), shapes = Json::object();
    for (const char* side : {"inputs", "outputs"}) {
      Json names = Json::list();
      for (const Json& tensor : config[side].items()) names.add(tensor["in_file"]["name"]);
      setup.set(side, names);
    }
    for (const Json& tensor : config["outputs"].items())
      shapes.set(tensor["in_file"]["name"].text(), tensor["in_file"]["shape"]);
    // A bare name is left to the system's loader.
    for (const std::string& name : setup["plugins"].texts())
      plugins.add(name.find('/') == name.npos ? name : folder + "/" + name);
    setup.set("model", folder + "/" + setup["model"].text()).set("state", folder + "/cache");
    setup.set("output_shapes", shapes).set("plugins", plugins).set("profile", false);
    if (!getenv("ORT_DISABLE_TELEMETRY")) setenv("ORT_DISABLE_TELEMETRY", "1", 1);
    adapter_ = load_model(setup);
    adapter_->bind(fed_);
  }

  Decoder decoder_;
  std::optional<Placement> placement_;
  Network network_;
  Sample originals_, fed_, answer_;
  std::unique_ptr<Adapter> adapter_;  // ends before the tensors that it is bound to
  bool has_run_ = false;
};

Model::Model(const std::string& folder, Network network)
    : implementation_(std::make_unique<Implementation>(folder, Json::parse(read_file(folder + "/config.json")),
                                                       std::move(network))) {}
Model::~Model() = default;
Model::Model(Model&&) noexcept = default;
Model& Model::operator=(Model&&) noexcept = default;

const Result& Model::infer(const Image& image) {
  if (!takes_images()) throw std::invalid_argument("this model takes no images; write to inputs(), and call infer()");
  std::vector<Preprocessor>& preprocessors = implementation_->preprocessors;
  for (size_t index = 1; index < preprocessors.size(); ++index) preprocessors[index].run(image);
  return implementation_->run(preprocessors[0].run(image));
}

const Result& Model::infer() { return implementation_->run(Placement()); }
const Result& Model::decode() { return implementation_->decode(); }

const std::vector<TensorView>& Model::inputs() const { return implementation_->inputs.original; }
const std::vector<TensorView>& Model::outputs() const { return implementation_->outputs.original; }
bool Model::takes_images() const { return !implementation_->preprocessors.empty(); }

std::string Model::class_name(int index) const {
  const std::vector<std::string>& names = implementation_->class_names;
  return static_cast<size_t>(index) < names.size() ? names[index] : "class " + std::to_string(index);
}

}  // namespace my_model
