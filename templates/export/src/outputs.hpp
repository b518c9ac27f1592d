// What the tasks share: an output's values, and the way from its coordinates to the picture's.
#pragma once

#include "ports.hpp"
#include "preprocess.hpp"

namespace my_model {

// A row for each box.
struct Table {
  const double* values;
  size_t rows, columns;
  bool is_transposed = false;

  Table transposed() const { return {values, columns, rows, !is_transposed}; }
  double at(size_t row, size_t column) const {
    return values[is_transposed ? column * rows + row : row * columns + column];
  }
};

// A fixed batch holds one picture several times, so only its first place is read.
class Output {
 public:
  Output(const Json& config, const std::string& name) {
    while (config["outputs"].items().at(position_)["name"].text() != name) ++position_;
    const Shape input = numbers_of(config["inputs"].items().at(0)["shape"]);
    batch_ = input.empty() ? 1 : input[0];
  }

  std::vector<double>& first_in(const std::vector<TensorView>& outputs) {
    const Shape& shape = outputs[position_].shape;
    return read(outputs[position_], shape.size() > 1 && shape[0] == batch_ ? batch_ : 1);
  }

  Table table_in(const std::vector<TensorView>& outputs) {
    const Shape& shape = outputs[position_].shape;
    const std::vector<double>& values = shape.size() > 2 ? first_in(outputs) : read(outputs[position_], 1);
    const size_t columns = shape.empty() ? 1 : shape.back();
    return {values.data(), values.size() / std::max<size_t>(columns, 1), columns};
  }

  // The classes lie along the last axis that is longer than 1.
  std::vector<double>& scores_in(const std::vector<TensorView>& outputs) {
    const TensorView& output = outputs[position_];
    const auto classes =
        std::find_if(output.shape.rbegin(), output.shape.rend(), [](int64_t size) { return size > 1; });
    return read(output, classes == output.shape.rend() ? 1 : output.count() / *classes);
  }

 private:
  std::vector<double>& read(const TensorView& output, size_t places) {
    values_.resize(output.count());
    output.read(values_.data());
    if (std::any_of(values_.begin(), values_.end(), [](double value) { return std::isnan(value); })) {
      throw std::runtime_error(output.name + " holds NaN");
    }
    values_.resize(values_.size() / std::max<size_t>(places, 1));
    return values_;
  }

  size_t position_ = 0;
  int64_t batch_;
  std::vector<double> values_;
};

struct Frame {
  Shape size;  // of the input
  bool in_pixels, is_centered;

  explicit Frame(const Json& task)
      : size(numbers_of(task["size"])),
        in_pixels(task["units"].text() == "pixels"),
        is_centered(task["units"].text() == "centered") {}

  double to_pixels(double value, int axis) const {
    return in_pixels ? value : (is_centered ? (value + 1) / 2 : value) * size[axis];
  }
  double to_picture(double pixel, int axis, const Placement& placement) const {
    return (pixel - placement.offset[axis]) / placement.scale[axis];
  }
  // A tensor that the caller wrote is its own picture.
  double picture_side(int axis, const Placement& placement) const {
    return placement.picture[axis] ? placement.picture[axis] : size[axis];
  }
};

inline void activate(const std::string& activation, std::vector<double>& values) {
  if (activation == "sigmoid") {
    for (double& value : values) value = 1 / (1 + std::exp(-value));
  } else if (activation == "softmax") {
    const double largest = *std::max_element(values.begin(), values.end());
    double total = 0;
    for (double& value : values) total += value = std::exp(value - largest);
    for (double& value : values) value /= total;
  }
}

}  // namespace my_model
