// The model as a class: load it once, then infer. Failures are std::exceptions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace my_model {

// 8 bits for each channel. Alpha is ignored.
enum class PixelFormat { Rgb, Bgr, Rgba, Bgra, Gray };

// An upright picture of any size. It is only read, and only during the call that takes it.
struct Image {
  const uint8_t* pixels = nullptr;
  int width = 0, height = 0;
  PixelFormat format = PixelFormat::Rgb;
  size_t stride = 0;  // bytes from one row to the next; 0 where there is no gap
};

// A row-major tensor whose memory belongs to the Model.
struct TensorView {
  std::string name;
  std::string dtype;  // as numpy names it, such as float32
  std::vector<int64_t> shape;
  void* data = nullptr;

  size_t count() const;
  size_t bytes() const;
  // These convert `count()` values. Writing one that the type cannot hold is an error.
  void read(double* values) const;
  void write(const double* values) const;
};

struct Class {
  int index;
  float score;
};

// Points and boxes are in the pixels of the Image.
struct Point {
  float x, y;
};

struct Detection {
  int index;  // of its class
  float score, left, top, right, bottom;
};

// The model's task fills one of these. Classes and detections are sorted, with the best first.
struct Result {
  std::vector<Class> classes;
  std::vector<Point> points;
  std::vector<Detection> detections;
};

// Runs the model's file in place of the built-in runtime: it reads the inputs, and fills the outputs. Both are as that
// file lays them out.
using Network = std::function<void(const std::vector<TensorView>& inputs, const std::vector<TensorView>& outputs)>;

// For one thread at a time. What its methods return holds until the next inference.
class Model {
 public:
  // `folder` holds config.json. A runtime may keep a cache there, such as tuned GPU kernels.
  explicit Model(const std::string& folder, Network network = nullptr);
  ~Model();
  Model(Model&&) noexcept;
  Model& operator=(Model&&) noexcept;

  // Preprocesses the image into inputs(), runs the model, and decodes its outputs.
  const Result& infer(const Image& image);
  // The same, on what you have written to inputs(). Points and boxes are then in the pixels of the input.
  const Result& infer();
  // Decodes outputs() again for the last image, after you have written to them.
  const Result& decode();

  // As the original float model has them, whatever the layout and the quantization of the deployed file.
  const std::vector<TensorView>& inputs() const;
  const std::vector<TensorView>& outputs() const;

  bool takes_images() const;
  // Such as "class 7", where it has no name.
  std::string class_name(int index) const;

 private:
  class Implementation;
  std::unique_ptr<Implementation> implementation_;
};

}  // namespace my_model
#pragma GCC visibility pop
