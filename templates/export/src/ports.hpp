// The deployed file may lay out, type and quantize a tensor in its own way. A Port translates, in one direction.
#pragma once

#include <cmath>
#include <limits>
#include <numeric>
#include <optional>

#include "json.hpp"
#include "my_model.hpp"

namespace my_model {

using Shape = std::vector<int64_t>;

inline Shape numbers_of(const Json& list) {
  Shape numbers;
  for (const Json& each : list.items()) numbers.push_back(each.number());
  return numbers;
}

inline size_t count_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies<size_t>());
}

// Calls `visit` with a zero of that type.
template <typename Visit>
auto with_type(const std::string& dtype, Visit visit) {
  if (dtype == "float32") return visit(float());
  if (dtype == "uint8") return visit(uint8_t());
  if (dtype == "int8") return visit(int8_t());
  if (dtype == "int32") return visit(int32_t());
  if (dtype == "int64") return visit(int64_t());
  if (dtype == "float64") return visit(double());
  if (dtype == "bool") return visit(bool());
  if (dtype == "int16") return visit(int16_t());
  if (dtype == "uint16") return visit(uint16_t());
  if (dtype == "uint32") return visit(uint32_t());
  if (dtype == "uint64") return visit(uint64_t());
  throw std::runtime_error("tensors of " + dtype + " are not supported");
}

inline Shape transposed(const Shape& shape, const Shape& axes) {
  Shape moved;
  for (int64_t axis : axes) moved.push_back(shape.at(axis));
  return moved;
}

// How to transpose the original tensor, so that a reshape gives the file's. None where they cannot be the same.
inline std::optional<Shape> axes_between(const Shape& original, const Shape& own, const Shape& stated) {
  Shape same(original.size());
  std::iota(same.begin(), same.end(), 0);
  std::vector<Shape> orders(same.size() > 2 ? 3 : 1, same);
  if (same.size() > 2) {
    std::rotate(orders[1].begin() + 1, orders[1].begin() + 2, orders[1].end());  // channels last
    std::rotate(orders[2].begin() + 1, orders[2].end() - 1, orders[2].end());    // channels first
  }
  if (stated.size() == same.size()) orders.insert(orders.begin(), stated);
  auto squeezed = [](Shape shape) {
    return shape.erase(std::remove(shape.begin(), shape.end(), 1), shape.end()), shape;
  };
  for (const Shape& order : orders) {
    if (transposed(original, order) == own) return order;
  }
  for (const Shape& order : orders) {
    if (squeezed(transposed(original, order)) == squeezed(own)) return order;
  }
  const bool is_flat = std::min(squeezed(own).size(), squeezed(original).size()) == 1;
  return is_flat && count_of(own) == count_of(original) ? std::optional(same) : std::nullopt;
}

// For each value of the transposed tensor, its position in the original. Empty where nothing moves.
inline std::vector<size_t> positions_in(const Shape& original, const Shape& axes) {
  std::vector<size_t> positions = {0};
  for (int64_t axis : axes) {
    const size_t step = count_of({original.begin() + axis + 1, original.end()});
    std::vector<size_t> longer;
    for (size_t position : positions) {
      for (int64_t index = 0; index < original[axis]; ++index) longer.push_back(position + index * step);
    }
    positions.swap(longer);
  }
  return std::is_sorted(positions.begin(), positions.end()) ? std::vector<size_t>() : positions;
}

class Port {
 public:
  // `tensor` is an entry of config.json's inputs or outputs.
  explicit Port(const Json& tensor) : has_shape_(tensor["shape"]), shape_(numbers_of(tensor["shape"])) {
    const Json& file = tensor["in_file"];
    if (file.has("axes")) axes_ = numbers_of(file["axes"]);
    is_quantized_ = file.has("scale") && tensor["dtype"].text().rfind("float", 0) == 0;
    if (is_quantized_) scale_ = file["scale"].number(), zero_point_ = file["zero_point"].number();
  }

  void to_file(const TensorView& original, const TensorView& own) {
    if (!copied_as_it_is(original, own, own.shape)) {
      original.read(values_.data());
      for (size_t index = 0; index < positions_.size(); ++index) moved_[index] = values_[positions_[index]];
      if (is_quantized_) quantize(own.dtype);
      own.write(arranged().data());
    }
  }

  // `original` takes the type and the shape that suit, and its memory from this port.
  void from_file(const TensorView& own, TensorView& original) {
    original.dtype = is_quantized_ ? "float32" : own.dtype;
    original.shape = has_shape_ ? shape_ : own.shape;
    memory_.resize(original.bytes());
    original.data = memory_.data();
    if (!copied_as_it_is(own, original, own.shape)) {
      own.read(values_.data());
      for (size_t index = 0; index < positions_.size(); ++index) moved_[positions_[index]] = values_[index];
      if (is_quantized_) {
        for (double& value : arranged()) value = (static_cast<float>(value) - zero_point_) * scale_;
      }
      original.write(arranged().data());
    }
  }

 private:
  // Or else it makes room for a translation.
  bool copied_as_it_is(const TensorView& from, const TensorView& to, const Shape& own) {
    if (has_shape_ && planned_for_ != own) {
      const std::optional<Shape> axes = axes_between(shape_, own, axes_);
      if (!axes)
        throw std::runtime_error(to.name + " has the shape " + Json(own).dump() + ", not " + Json(shape_).dump());
      positions_ = positions_in(shape_, *axes);
      moved_.resize(positions_.size());
      planned_for_ = own;
    }
    if (positions_.empty() && !is_quantized_ && from.dtype == to.dtype) {
      return std::copy_n(static_cast<const char*>(from.data), from.bytes(), static_cast<char*>(to.data)), true;
    }
    return values_.resize(from.count()), false;
  }

  std::vector<double>& arranged() { return positions_.empty() ? values_ : moved_; }

  void quantize(const std::string& dtype) {
    with_type(dtype, [this](auto zero) {
      using Limits = std::numeric_limits<decltype(zero)>;
      const double low = Limits::lowest(), high = static_cast<double>(Limits::max());
      for (double& value : arranged()) {
        value = std::clamp<double>(std::nearbyint(static_cast<float>(value) / scale_) + zero_point_, low, high);
      }
    });
  }

  bool has_shape_, is_quantized_;
  Shape shape_, axes_;
  float scale_ = 1, zero_point_ = 0;
  std::optional<Shape> planned_for_;
  std::vector<size_t> positions_;
  std::vector<double> values_, moved_;
  std::vector<char> memory_;
};

}  // namespace my_model
