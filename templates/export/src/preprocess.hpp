// A picture to the tensor of one input: resize, pad or crop, colour, mean and std, and layout.
#pragma once

#include <cstring>

#include "json.hpp"
#include "my_model.hpp"
#include "resample.hpp"

namespace my_model {

// The picture's point p lies at p * scale + offset in the tensor.
struct Placement {
  Size picture = {0, 0};
  std::array<double, 2> scale = {1, 1}, offset = {0, 0};
};

class Preprocessor {
 public:
  Preprocessor(const Json& settings, const TensorView& target)
      : target_(target),
        mode_(settings["mode"].text()),
        filter_(Filter::named(settings["interpolation"].text())),
        resized_to_(size_of(settings["resized_to"])),
        final_(size_of(settings["final"])),
        pad_(settings["pad"].number()),
        channels_(settings["mean"].items().size()),
        channels_last_(settings["channels_last"]),
        swaps_axes_(settings["transpose"]),
        is_bgr_(settings["color"].text() == "bgr"),
        item_size_(target.bytes() / target.count()),
        canvas_(size_t{3} * final_[X] * final_[Y]),
        levels_(256 * channels_ * item_size_) {
    if (target.count() % (canvas_.size() / 3 * channels_))
      throw std::runtime_error("the image does not fit " + target.name);
    std::vector<double> values;
    for (size_t channel = 0; channel < channels_; ++channel) {
      const float mean = settings["mean"].items()[channel].number(), std = settings["std"].items().at(channel).number();
      for (int level = 0; level < 256; ++level) values.push_back((level - mean) / std);
    }
    TensorView{target.name, target.dtype, {static_cast<int64_t>(values.size())}, levels_.data()}.write(values.data());
  }

  const Placement& run(const Image& image) {
    Pixels source = pixels_of(image);
    if (placement_.picture != Size{image.width, image.height}) plan({image.width, image.height});
    source.data += skipped_[X] * source.step[X] + skipped_[Y] * source.step[Y];
    const size_t stride = size_t{3} * final_[X];
    if (is_visible_) resampler_.run(source, &canvas_[corner_[Y] * stride + corner_[X] * 3], stride);
    item_size_ == 4 ? write(std::integral_constant<size_t, 4>())
                    : write(item_size_);  // so that float32's copies inline
    return placement_;
  }

 private:
  static Size size_of(const Json& pair) {
    return {static_cast<int>(pair.items().at(X).number()), static_cast<int>(pair.items().at(Y).number())};
  }

  static Pixels pixels_of(const Image& image) {
    const PixelFormat format = image.format;
    const size_t depth = format == PixelFormat::Gray                                ? 1
                         : format == PixelFormat::Rgb || format == PixelFormat::Bgr ? 3
                                                                                    : 4;
    if (!image.pixels || image.width < 1 || image.height < 1) throw std::invalid_argument("the image is empty");
    if (image.stride && image.stride < depth * image.width)
      throw std::invalid_argument("the stride is shorter than a row");
    Pixels pixels = {image.pixels, {depth, image.stride ? image.stride : depth * image.width}};
    if (format == PixelFormat::Bgr || format == PixelFormat::Bgra) pixels.rgb = {2, 1, 0};
    if (format == PixelFormat::Gray) pixels.rgb = {0, 0, 0};
    return pixels;
  }

  // Halves go to the even number.
  static int rounded(double value) { return static_cast<int>(std::nearbyint(value)); }

  // A sliver would scale up to an enormous size, of which only the middle is used.
  Size used_part(Size picture) const {
    const auto [short_side, long_side] = std::minmax(picture[X], picture[Y]);
    const double scaled_pixels = 1.0 * resized_to_[X] * resized_to_[X] * long_side / short_side;
    if (mode_ != "short_side" || long_side <= 8.0 * short_side || scaled_pixels <= 1 << 26) return picture;
    return {std::min(picture[X], 8 * short_side), std::min(picture[Y], 8 * short_side)};
  }

  int resized_side(Size used, int axis) const {
    if (mode_ == "short_side") return int64_t{resized_to_[X]} * used[axis] / std::min(used[X], used[Y]);
    if (mode_ == "stretch") return resized_to_[axis];
    return std::max(1, rounded(used[axis] * std::min(1.0 * resized_to_[X] / used[X], 1.0 * resized_to_[Y] / used[Y])));
  }

  // Only a picture of a new size allocates.
  void plan(Size picture) {
    const Size used = used_part(picture);
    Size resized, first, count;
    placement_ = {};
    for (int axis : {X, Y}) {
      skipped_[axis] = rounded((picture[axis] - used[axis]) / 2.0);
      resized[axis] = resized_side(used, axis);
      const int padded = mode_ == "letterbox" ? resized_to_[axis] : resized[axis];
      const int shift = (padded - resized[axis]) / 2 - rounded((padded - final_[axis]) / 2.0);
      first[axis] = std::max(0, -shift);
      count[axis] = std::min(resized[axis], final_[axis] - shift) - first[axis];
      corner_[axis] = std::max(0, shift);
      placement_.scale[axis] = 1.0 * resized[axis] / used[axis];
      placement_.offset[axis] = shift - skipped_[axis] * placement_.scale[axis];
    }
    std::fill(canvas_.begin(), canvas_.end(), pad_);
    is_visible_ = count[X] > 0 && count[Y] > 0;
    if (is_visible_) resampler_.plan(filter_, used, resized, first, count);
    placement_.picture = picture;
  }

  template <typename ItemSize>
  void write(ItemSize item_size) const {
    const size_t area = canvas_.size() / 3, one_image = area * channels_ * item_size;
    const size_t rows = final_[swaps_axes_ ? X : Y], steps[] = {3, size_t{3} * final_[X]};
    char* const tensor = static_cast<char*>(target_.data);
    for (size_t channel = 0; channel < channels_; ++channel) {
      const char* levels = &levels_[256 * channel * item_size];
      const size_t step = (channels_last_ ? channels_ : 1) * item_size, colour = is_bgr_ ? 2 - channel : channel;
      char* written = tensor + (channels_last_ ? channel : channel * area) * item_size;
      for (size_t row = 0; row < rows; ++row) {
        const uint8_t* pixel = &canvas_[row * steps[!swaps_axes_]];
        for (size_t left = area / rows; left--; pixel += steps[swaps_axes_], written += step) {
          memcpy(written, levels + (channels_ == 1 ? luma(pixel) : pixel[colour]) * item_size, item_size);
        }
      }
    }
    // A fixed batch gets the picture in each of its places.
    for (size_t at = one_image, end = target_.bytes(); at < end; at += one_image)
      memcpy(tensor + at, tensor, one_image);
  }

  // ITU-R BT.601, in 16 bits.
  static int luma(const uint8_t* rgb) { return (19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 0x8000) >> 16; }

  TensorView target_;
  std::string mode_;
  Filter filter_;
  Size resized_to_, final_;
  uint8_t pad_;
  size_t channels_;
  bool channels_last_, swaps_axes_, is_bgr_;
  size_t item_size_;
  std::vector<uint8_t> canvas_;
  std::vector<char> levels_;  // each channel's value for each grey level, in the tensor's type
  Placement placement_ = {};
  Size skipped_, corner_;
  bool is_visible_ = false;
  Resampler resampler_;
};

}  // namespace my_model
