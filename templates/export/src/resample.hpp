// Resizes as Pillow 13 does, to the bit: two passes with 22-bit weights, each rounded to 8 bits.
// Build it with -ffp-contract=off, since a fused multiply-add can move a pixel across the edge of a filter.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

namespace my_model {

enum { X, Y };
using Size = std::array<int, 2>;

struct Pixels {
  const uint8_t* data;
  std::array<size_t, 2> step;  // in bytes
  std::array<int, 3> rgb = {0, 1, 2};
};

struct Filter {
  double radius;
  double (*weight)(double);  // null for the nearest pixel

  static Filter named(const std::string& name) {
    if (name == "nearest") return {0, nullptr};
    if (name == "area") return {0.5, [](double x) { return x > -0.5 && x <= 0.5 ? 1.0 : 0.0; }};
    if (name == "bilinear") return {1, [](double x) { return std::max(0.0, 1 - std::abs(x)); }};
    if (name == "bicubic") return {2, cubic};
    if (name == "lanczos") return {3, [](double x) { return x >= -3 && x < 3 ? sinc(x) * sinc(x / 3) : 0.0; }};
    throw std::runtime_error("unknown interpolation " + name);
  }

 private:
  static double sinc(double x) { return x == 0 ? 1 : std::sin(x * M_PI) / (x * M_PI); }
  static double cubic(double x) {
    x = std::abs(x);
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
  }
};

// Along one axis: which source pixels make each wanted pixel, and with what weights.
struct Taps {
  static constexpr int BITS = 22;
  struct Span {
    int first, count;
    size_t weights;
  };
  std::vector<Span> spans;
  std::vector<int32_t> weights;
  int low, high;  // the source pixels that any span reads

  void plan(const Filter& filter, int from, int to, int first, int count) {
    const double scale = static_cast<double>(from) / to;
    spans.clear();
    weights.clear();
    if (filter.weight && from != to) {
      for (int pixel = first; pixel < first + count; ++pixel) add_filtered(filter, from, scale, (pixel + 0.5) * scale);
    } else {
      weights.push_back(1 << BITS);
      double centre = scale / 2;  // summed, since a product would round in another way
      for (int pixel = 0; pixel < first + count; ++pixel, centre += scale) {
        if (pixel >= first) spans.push_back({std::min(static_cast<int>(centre), from - 1), 1, 0});
      }
    }
    low = spans.front().first;
    high = spans.back().first + spans.back().count;
  }

 private:
  void add_filtered(const Filter& filter, int from, double scale, double centre) {
    const double stretch = std::max(scale, 1.0), reach = filter.radius * stretch, shrink = 1 / stretch;
    const int first = std::max(0, static_cast<int>(centre - reach + 0.5));
    const int end = std::min(from, static_cast<int>(centre + reach + 0.5));
    auto weight = [&](int pixel) { return filter.weight((pixel - centre + 0.5) * shrink); };
    double total = 0;
    for (int pixel = first; pixel < end; ++pixel) total += weight(pixel);
    spans.push_back({first, end - first, weights.size()});
    for (int pixel = first; pixel < end; ++pixel) {
      weights.push_back(std::lround(weight(pixel) / (total == 0 ? 1 : total) * (1 << BITS)));
    }
  }
};

class Resampler {
 public:
  // Of the resized image, only the window of `count` pixels from `first` is ever computed.
  void plan(const Filter& filter, Size from, Size to, Size first, Size count) {
    for (int axis : {X, Y}) taps_[axis].plan(filter, from[axis], to[axis], first[axis], count[axis]);
    const int64_t lower = from[Y] - to[Y], narrower = from[X] - to[X];
    leading_ = lower > 0 && lower > 2 * narrower ? Y : X;
    between_size_[leading_] = count[leading_];
    between_size_[!leading_] = taps_[!leading_].high - taps_[!leading_].low;
    between_.resize(size_t{3} * between_size_[X] * between_size_[Y]);
    count_ = count;
  }

  // Writes RGB rows that start `stride` bytes apart.
  void run(Pixels source, uint8_t* target, size_t stride) {
    const int trailing = !leading_;
    const size_t between_stride = size_t{3} * between_size_[X];
    source.data += taps_[X].low * source.step[X] + taps_[Y].low * source.step[Y];
    pass(leading_, source, between_size_, between_.data(), between_stride);
    pass(trailing, {between_.data(), {3, between_stride}}, count_, target, stride);
  }

 private:
  // The source starts at the lowest pixel that is read.
  void pass(int axis, const Pixels& source, Size size, uint8_t* target, size_t stride) const {
    const Taps& taps = taps_[axis];
    const size_t along = source.step[axis], across = source.step[!axis];
    const auto [red, green, blue] = source.rgb;
    for (int y = 0; y < size[Y]; ++y) {
      uint8_t* written = target + y * stride;
      for (int x = 0; x < size[X]; ++x) {
        const Taps::Span& span = taps.spans[axis == X ? x : y];
        const uint8_t* pixel = source.data + (span.first - taps.low) * along + (axis == X ? y : x) * across;
        const int32_t* weights = taps.weights.data() + span.weights;
        int32_t sums[3] = {};
        for (int tap = 0; tap < span.count; ++tap, pixel += along) {
          sums[0] += pixel[red] * weights[tap];
          sums[1] += pixel[green] * weights[tap];
          sums[2] += pixel[blue] * weights[tap];
        }
        for (int32_t sum : sums) *written++ = std::clamp((sum + (1 << (Taps::BITS - 1))) >> Taps::BITS, 0, 255);
      }
    }
  }

  Taps taps_[2];
  int leading_ = X;
  Size count_, between_size_;
  std::vector<uint8_t> between_;
};

}  // namespace my_model
