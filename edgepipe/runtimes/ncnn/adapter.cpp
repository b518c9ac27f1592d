// ncnn, on the CPU and on Vulkan. It takes the same decisions as adapter.py.
#include <ncnn/c_api.h>
#include <ncnn/cpu.h>
#include <ncnn/net.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <sstream>

#include "adapter.hpp"

namespace {

using Shape = std::vector<int64_t>;

// How many axes each Input layer gives its blob, or 0. ncnn does not tell.
std::map<std::string, size_t> input_ranks(const std::string& param) {
  std::map<std::string, size_t> ranks;
  std::ifstream file(param);
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    std::string type, skipped, blob;
    if (!(fields >> type >> skipped >> skipped >> skipped >> blob) || type != "Input") continue;
    size_t stated = 0;
    bool has_width = false, open = false;
    for (std::string pair; fields >> pair;) {
      const int key = atoi(pair.c_str()), size = atoi(pair.c_str() + pair.find('=') + 1);
      if (size && (key == 0 || key == 1 || key == 2 || key == 11)) ++stated, has_width |= key == 0, open |= size < 0;
    }
    ranks[blob] = has_width && !open ? stated : 0;
  }
  return ranks;
}

// Where the file gives no rank, a leading 1 or a fourth axis is the batch.
ncnn::Mat make_mat(const std::string& name, const Tensor& tensor, size_t rank) {
  const size_t axes = tensor.shape.size();
  if (!rank) rank = std::max<size_t>(1, axes - (axes > 3 || (axes > 1 && tensor.shape[0] == 1)));
  if (rank > 4 || (tensor.dtype != "float32" && tensor.dtype != "int32")) {
    throw std::runtime_error("ncnn cannot take " + name + ": it must be float32 or int32, with at most 4 axes after the batch");
  }
  int sizes[4] = {1, 1, 1, 1};  // innermost first
  size_t batch = tensor.count();
  for (size_t axis = 0; axis < std::min(rank, axes); ++axis) batch /= sizes[axis] = tensor.shape[axes - 1 - axis];
  ncnn::Mat mat;
  if (rank == 1) mat.create(sizes[0]);
  if (rank == 2) mat.create(sizes[0], sizes[1]);
  if (rank == 3) mat.create(sizes[0], sizes[1], sizes[2]);
  if (rank == 4) mat.create(sizes[0], sizes[1], sizes[2], sizes[3]);
  if (batch == 1) return mat;
#if NCNN_BATCH
  ncnn::Mat batched;
  batched.create_like(mat, static_cast<int>(batch));
  return batched;
#else
  throw std::runtime_error("this SDK of ncnn has no batches; use a newer one, or set a batch of 1 in `model.inputs`");
#endif
}

Shape shape_of(const ncnn::Mat& mat) {
  Shape shape = {1};
#if NCNN_BATCH
  shape[0] = mat.n;
#endif
  if (mat.dims > 2) shape.push_back(mat.c);
  if (mat.dims > 3) shape.push_back(mat.d);
  if (mat.dims > 1) shape.push_back(mat.h);
  shape.push_back(mat.w);
  return shape;
}

// ncnn aligns each channel, so there are gaps between them.
template <typename Visit>
void each_channel(const ncnn::Mat& mat, Visit visit) {
  size_t batch = 1, batch_step = 0;
#if NCNN_BATCH
  batch = mat.n, batch_step = mat.nstep;
#endif
  const size_t bytes = sizeof(float) * mat.w * mat.h * mat.d, channels = mat.c;
  for (size_t at = 0; at < batch * channels; ++at) {
    visit(static_cast<float*>(mat.data) + at / channels * batch_step + at % channels * mat.cstep, at * bytes, bytes);
  }
}

ncnn::Mat extract(ncnn::Extractor& extractor, const std::string& name) {
  ncnn::Mat mat;
  if (extractor.extract(name.c_str(), mat) || mat.empty() || mat.elemsize != sizeof(float)) {
    throw std::runtime_error("ncnn loaded the model, but cannot compute " + name);
  }
  return mat;
}

class Ncnn : public Adapter {
 public:
  explicit Ncnn(const Json& setup)
      : input_names_(setup["inputs"].texts()), output_names_(setup["outputs"].texts()) {
    const std::string param = setup["model"].text(), weights = param.substr(0, param.rfind('.')) + ".bin";
    const Json& options = setup["options"];
    const bool on_gpu = setup["backend"].text() == "vulkan", half = setup["precision"].text() == "fp16";
    ncnn::Option& opt = net_.opt;
    opt.use_fp16_packed = opt.use_fp16_storage = opt.use_fp16_arithmetic = half;  // they are on by default
    opt.use_bf16_storage = false;
    opt.use_winograd_convolution = bool(options["winograd"]);
    opt.use_sgemm_convolution = bool(options["sgemm"]);
    opt.use_packing_layout = bool(options["packing"]);
    opt.use_vulkan_compute = on_gpu;
    opt.num_threads = static_cast<int>(setup["threads"].number());
    if (setup["profile"]) {
      // From its own pool ncnn would copy each blob that is asked for, and that would count as the layer's time.
      pool_.set_size_compare_ratio(0);
      opt.blob_allocator = &pool_;
    }
    if (on_gpu) choose_gpu(options["gpu"]);
    if (net_.load_param(param.c_str()) || net_.load_model(weights.c_str())) {
      throw std::runtime_error("ncnn cannot load the model; the SDK may be older than the converter, or lack a layer");
    }
    // Loading clears what the device lacks.
    settings.set("use_fp16_packed", opt.use_fp16_packed).set("use_fp16_storage", opt.use_fp16_storage);
    settings.set("use_fp16_arithmetic", opt.use_fp16_arithmetic).set("use_bf16_storage", opt.use_bf16_storage);
    settings.set("use_winograd_convolution", opt.use_winograd_convolution);
    settings.set("use_sgemm_convolution", opt.use_sgemm_convolution).set("use_packing_layout", opt.use_packing_layout);
    settings.set("use_vulkan_compute", opt.use_vulkan_compute);
    if (on_gpu) check_gpu(half, bool(options["allow_cpu_layers"]));
    if (half && !on_gpu) check_half();
    ranks_ = input_ranks(param);
    if (setup["profile"]) profiled_ = needed_layers(), runs_ = Json::list();
    backend_used = setup["backend"].text();
  }

  void bind(Sample& inputs) override {
    bound_ = &inputs;
    inputs_.clear();
    for (const std::string& name : input_names_) inputs_.push_back(make_mat(name, inputs[inputs_.size()], ranks_[name]));
  }

  void infer() override {
    ncnn::Extractor extractor = net_.create_extractor();
    feed(extractor);
    outputs_.clear();
    if (runs_) runs_.add(time_layers(extractor));
    for (const std::string& name : output_names_) outputs_.push_back(extract(extractor, name));
  }

  Json profile() override { return runs_; }

  const Sample& outputs() override {
    answer_.resize(outputs_.size(), {"float32", {}, {}});
    for (size_t index = 0; index < answer_.size(); ++index) {
      const ncnn::Mat& mat = outputs_[index];
      Tensor& tensor = answer_[index];
      tensor.shape = shape_of(mat);
      tensor.bytes.resize(tensor.count() * sizeof(float));
      each_channel(mat, [&](const float* channel, size_t at, size_t bytes) { memcpy(&tensor.bytes[at], channel, bytes); });
    }
    return answer_;
  }

  // In the order of their making, since ncnn frees each blob as soon as it is read.
  void trace(const std::string& folder) override {
    if (!bound_) return;
    ncnn::Extractor extractor = net_.create_extractor();
    feed(extractor);
    Json shapes = Json::object();
    for (const ncnn::Blob& blob : net_.blobs()) {
      if (!blob.name.empty()) shapes.set(blob.name, shape_of(extract(extractor, blob.name)));
    }
    (create(folder + "/blobs.json") << shapes.dump()).close();
  }

 private:
  // Those that lead to an output, in order.
  std::vector<const ncnn::Layer*> needed_layers() const {
    std::vector<bool> wanted;
    for (const ncnn::Blob& blob : net_.blobs()) wanted.push_back(std::count(output_names_.begin(), output_names_.end(), blob.name));
    std::vector<const ncnn::Layer*> needed;
    for (auto each = net_.layers().rbegin(); each != net_.layers().rend(); ++each) {
      const ncnn::Layer* layer = *each;
      if (layer->type == "Input" || std::none_of(layer->tops.begin(), layer->tops.end(), [&](int top) { return wanted[top]; })) continue;
      for (int bottom : layer->bottoms) wanted[bottom] = true;
      needed.insert(needed.begin(), layer);
    }
    return needed;
  }

  // ncnn has no profiler, but with all earlier blobs made, asking for the next runs exactly one layer.
  Json time_layers(ncnn::Extractor& extractor) const {
    const int AS_IT_IS = 1;  // neither unpacked nor cast
    Json calls = Json::list();
    for (const ncnn::Layer* layer : profiled_) {
      ncnn::Mat mat;
      const double started = now_ms();
      const int status = extractor.extract(layer->tops[0], mat, AS_IT_IS);
      const double elapsed = now_ms() - started;
      if (status) throw std::runtime_error("ncnn loaded the model, but cannot compute " + layer->name);
      calls.add(layer_call(layer->name, layer->type, backend_used, elapsed));
    }
    return calls;
  }

  void feed(ncnn::Extractor& extractor) {
    for (size_t index = 0; index < inputs_.size(); ++index) {
      const char* source = (*bound_)[index].bytes.data();
      each_channel(inputs_[index], [&](float* channel, size_t at, size_t bytes) { memcpy(channel, source + at, bytes); });
      extractor.input(input_names_[index].c_str(), inputs_[index]);
    }
  }

  void choose_gpu([[maybe_unused]] const Json& wanted) {
#if NCNN_VULKAN
    const int count = ncnn::get_gpu_count(), SOFTWARE = 3;
    if (!count) {
      throw std::runtime_error("ncnn finds no Vulkan device here, and would run on the CPU; "
                               "install its driver, or use backend: cpu");
    }
    const int index = wanted.dump() == "null" ? ncnn::get_default_gpu_index() : static_cast<int>(wanted.number());
    if (index >= count) {
      throw std::runtime_error("options.gpu is " + std::to_string(index) + ", but the last Vulkan device here is " +
                               std::to_string(count - 1));
    }
    net_.set_vulkan_device(index);
    settings.set("gpu", ncnn::get_gpu_info(index).device_name());
    if (ncnn::get_gpu_info(index).type() == SOFTWARE) settings.set("emulated", true);
#else
    throw std::runtime_error("this SDK of ncnn has no Vulkan, and would run on the CPU; use one that has it, or backend: cpu");
#endif
  }

  void check_gpu(bool half, bool allow_cpu_layers) {
    const ncnn::Option& opt = net_.opt;
    if (!opt.use_vulkan_compute) {
      throw std::runtime_error("ncnn cannot use Vulkan for this model, and would run on the CPU; use backend: cpu");
    }
    if (half && !opt.use_fp16_packed && !opt.use_fp16_storage) {
      throw std::runtime_error("this GPU has no fp16, and ncnn would use fp32");
    }
    std::vector<std::string> on_cpu;
    for (const ncnn::Layer* layer : net_.layers()) {
      if (!layer->support_vulkan) on_cpu.push_back(layer->type + " " + layer->name);
    }
    if (on_cpu.empty()) return;
    if (!allow_cpu_layers) {
      throw std::runtime_error("ncnn would run " + std::to_string(on_cpu.size()) + " of the layers on the CPU, first " +
                               on_cpu[0] + "; accept that with `options: {allow_cpu_layers: true}`, or use backend: cpu");
    }
    settings.set("cpu_layers", on_cpu);
  }

  // A 32-bit build has no fp16 kernels, and a 64-bit one may have left them out.
  void check_half() {
    const auto computes = [](const ncnn::Layer* layer) { return layer->support_fp16_storage && layer->type != "Split"; };
    const auto& layers = net_.layers();
    if (sizeof(void*) < 8 || !ncnn::cpu_support_arm_asimdhp() || std::none_of(layers.begin(), layers.end(), computes)) {
      throw std::runtime_error("this build of ncnn cannot compute in fp16 on this CPU, and would use fp32");
    }
  }

  std::vector<std::string> input_names_, output_names_;
  std::map<std::string, size_t> ranks_;
  ncnn::PoolAllocator pool_;  // outlives the blobs
  ncnn::Net net_;
  std::vector<const ncnn::Layer*> profiled_;
  Json runs_;
  std::vector<ncnn::Mat> inputs_, outputs_;
  Sample* bound_ = nullptr;
};

}  // namespace

std::unique_ptr<Adapter> load_model(const Json& setup) { return std::make_unique<Ncnn>(setup); }

std::string runtime_version() { return ncnn_version(); }
