// stb_image parses the JPEG. Its arithmetic is up to 3 grey levels away from that of libjpeg, which the model was
// checked with, so the inverse DCT, the upsampling and the colours are done here, with libjpeg's rounding.
// This uses the inside of stb_image 2.30, whose implementation must be included first.
#pragma once

#include <algorithm>
#include <array>

#include "picture.hpp"

inline std::runtime_error stb_failure() {
  return std::runtime_error(stbi_failure_reason() ? stbi_failure_reason() : "it is damaged");
}

namespace jpeg {

inline uint8_t clipped(int64_t value) { return std::clamp<int64_t>(value, 0, 255); }

// Loeffler's 8-point transform with 13-bit factors, as the matrix that it amounts to. The other four rows mirror these.
constexpr int64_t BASIS[4][8] = {
    {8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260},
    {8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436},
    {8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633},
    {8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363},
};

inline void transform(int64_t* values, int step, int shift) {
  int64_t sums[4][2] = {};  // of the even and the odd frequencies
  for (int frequency = 0; frequency < 8; ++frequency) {
    const int64_t value = values[frequency * step];
    for (int row = 0; value && row < 4; ++row) sums[row][frequency % 2] += BASIS[row][frequency] * value;
  }
  for (int row = 0; row < 4; ++row) {
    const int64_t even = sums[row][0] + (1 << (shift - 1)), odd = sums[row][1];
    values[row * step] = (even + odd) >> shift;
    values[(7 - row) * step] = (even - odd) >> shift;
  }
}

inline void inverse_dct(stbi_uc* target, int stride, short coefficients[64]) {
  int64_t block[64];
  std::copy_n(coefficients, 64, block);
  for (int column = 0; column < 8; ++column) transform(block + column, 8, 11);
  for (int row = 0; row < 8; ++row) transform(block + 8 * row, 1, 18);
  for (int at = 0; at < 64; ++at) target[at / 8 * stride + at % 8] = clipped(block[at] + 128);
}

// One row of a component, at full size. A halved axis is interpolated, and any other repeats its samples.
inline void upsample(const stbi__jpeg& file, int component, int y, std::vector<int>& row) {
  const auto& plane = file.img_comp[component];
  const int across = file.img_h_max / plane.h, down = file.img_v_max / plane.v;
  const bool is_smooth = down <= 2 && (across == 1 || (across == 2 && plane.x > 2));
  const stbi_uc* near = plane.data + size_t{1} * plane.w2 * (y / down);
  const stbi_uc* far = plane.data + size_t{1} * plane.w2 * std::clamp(y / down + (y % 2 ? 1 : -1), 0, plane.y - 1);
  auto column = [=](int x) { return 3 * near[x] + far[x]; };
  for (int x = 0; x < static_cast<int>(row.size()); ++x) {
    const int own = x / across, other = std::clamp(own + (x % 2 ? 1 : -1), 0, plane.x - 1);
    row[x] = !is_smooth || across * down == 1 ? near[own]
             : across == 1                    ? (column(own) + 1 + y % 2) >> 2
             : down == 1                      ? (3 * near[own] + near[other] + 1 + x % 2) >> 2
                                              : (3 * column(own) + column(other) + 8 - x % 2) >> 4;
  }
}

inline std::array<int, 3> from_ycc(int luma, int blue, int red) {
  blue -= 128, red -= 128;
  auto with = [luma](int scaled) { return clipped(luma + ((scaled + 0x8000) >> 16)); };
  return {with(91881 * red), with(-22554 * blue - 46802 * red), with(116130 * blue)};
}

inline Picture colour(const stbi__jpeg& file) {
  const int width = file.s->img_x, height = file.s->img_y, components = file.s->img_n,
            adobe = file.app14_color_transform;
  const bool is_ycc =
      components == 4 ? adobe > 0 : components == 3 && (file.jfif || (adobe < 0 ? file.rgb != 3 : adobe > 0));
  Picture picture{width, height, std::vector<uint8_t>(size_t{3} * width * height)};
  std::vector<std::vector<int>> rows(components, std::vector<int>(width));
  uint8_t* written = picture.rgb.data();
  for (int y = 0; y < height; ++y) {
    for (int component = 0; component < components; ++component) upsample(file, component, y, rows[component]);
    for (int x = 0; x < width; ++x) {
      const std::array<int, 3> stored = {rows[0][x], rows[1 % components][x], rows[2 % components][x]};
      for (int value : is_ycc ? from_ycc(stored[0], stored[1], stored[2]) : stored) {
        // Adobe stores CMYK inverted.
        if (components == 4) value = rows[3][x] - ((is_ycc ? value : 255 - value) * rows[3][x] + 127) / 255;
        *written++ = value;
      }
    }
  }
  return picture;
}

inline Picture decode(const std::string& bytes) {
  stbi__context source;
  stbi__start_mem(&source, reinterpret_cast<const stbi_uc*>(bytes.data()), bytes.size());
  source.img_n = 0;
  const std::unique_ptr<stbi__jpeg, void (*)(stbi__jpeg*)> file(new stbi__jpeg(), [](stbi__jpeg* each) {
    stbi__cleanup_jpeg(each);
    delete each;
  });
  file->s = &source;
  stbi__setup_jpeg(file.get());
  file->idct_block_kernel = inverse_dct;
  if (!stbi__decode_jpeg_image(file.get())) throw stb_failure();
  // stb_image takes a file that ends early for a whole one.
  if (source.img_buffer[-2] != 0xff || source.img_buffer[-1] != 0xd9)
    throw std::runtime_error("it is damaged, or cut short");
  return colour(*file);
}

}  // namespace jpeg
