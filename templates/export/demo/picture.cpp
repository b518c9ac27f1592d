#include "picture.hpp"

#include <string_view>

#include "files.hpp"

#define STB_IMAGE_IMPLEMENTATION
#define STBI_FAILURE_USERMSG
#define STBI_NO_LINEAR
#define STBI_NO_SIMD
#define STBI_NO_STDIO
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#include <stb_image.h>

#include "jpeg.hpp"

namespace {

using Bytes = std::string_view;

bool starts(Bytes bytes, Bytes prefix) { return bytes.substr(0, prefix.size()) == prefix; }

// Past the end, it is 0.
uint64_t number(Bytes bytes, uint64_t at, size_t size, bool little_endian = false) {
  uint64_t value = 0;
  for (size_t index = 0; index < size && at + size <= bytes.size(); ++index) {
    value = value << 8 | static_cast<uint8_t>(bytes[at + (little_endian ? size - 1 - index : index)]);
  }
  return value;
}

// As EXIF numbers them, from 1 to 8. Where EXIF has none, XMP may.
class Orientation {
 public:
  void read(Bytes block) {
    if (starts(block, {"Exif\0\0", 6})) block.remove_prefix(6);
    if (starts(block, "II*") || starts(block, {"MM\0*", 4})) {
      auto field = [block](uint64_t at, size_t size) { return number(block, at, size, block[0] == 'I'); };
      for (uint64_t entry = field(4, 4) + 2, left = field(entry - 2, 2); left--; entry += 12) {
        if (field(entry, 2) == 0x112 && !exif_) exif_ = field(entry + 8, field(entry + 2, 2) == 4 ? 4 : 2);
      }
    }
    for (Bytes tag : {"tiff:Orientation=\"", "tiff:Orientation>"}) {
      if (const size_t at = block.find(tag); at != block.npos) xmp_ = number(block, at + tag.size(), 1) - '0';
    }
  }

  Picture upright(Picture stored) const {
    const int way = exif_ ? exif_ : xmp_;
    if (way < 2 || way > 8) return stored;
    const bool swaps = way > 4, flips_x = way == 2 || way == 3 || way > 6,
               flips_y = way == 3 || way == 4 || way == 6 || way == 7;
    Picture turned{swaps ? stored.height : stored.width, swaps ? stored.width : stored.height, stored.rgb};
    uint8_t* written = turned.rgb.data();
    for (int y = 0; y < turned.height; ++y) {
      for (int x = 0; x < turned.width; ++x) {
        size_t column = swaps ? y : x, row = swaps ? x : y;
        if (flips_x) column = stored.width - 1 - column;
        if (flips_y) row = stored.height - 1 - row;
        written = std::copy_n(&stored.rgb[3 * (row * stored.width + column)], 3, written);
      }
    }
    return turned;
  }

 private:
  int exif_ = 0, xmp_ = 0;
};

Picture read_jpeg(const std::string& file) {
  const Bytes bytes = file;
  const int APP1 = 0xffe1, START_OF_SCAN = 0xffda;
  Orientation orientation;
  for (size_t at = 2; at + 4 < bytes.size() && number(bytes, at, 2) != START_OF_SCAN;) {
    const uint64_t marker = number(bytes, at, 2), length = number(bytes, at + 2, 2);
    if (marker == APP1 && length > 2) orientation.read(bytes.substr(at + 4, length - 2));
    at += marker > 0xff00 && marker < 0xffff ? 2 + length : 1;
  }
  return orientation.upright(jpeg::decode(file));
}

Picture read_png(const std::string& file) {
  const Bytes bytes = file;
  Orientation orientation;
  for (uint64_t at = 8; at + 8 < bytes.size(); at += 12 + number(bytes, at, 4)) {
    const Bytes kind = bytes.substr(at + 4, 4);
    if (kind == "eXIf" || kind == "iTXt") orientation.read(bytes.substr(at + 8, number(bytes, at, 4)));
  }
  Picture picture;
  const std::unique_ptr<stbi_us, void (*)(void*)> rgba(
      stbi_load_16_from_memory(reinterpret_cast<const stbi_uc*>(file.data()), file.size(), &picture.width,
                               &picture.height, nullptr, 4),
      stbi_image_free);
  if (!rgba) throw stb_failure();
  const bool is_deep_grey = number(bytes, 24, 2) == 16 << 8;  // Pillow keeps only this kind in 16 bits
  for (const stbi_us *pixel = rgba.get(), *end = pixel + size_t{4} * picture.width * picture.height; pixel < end;
       pixel += 4) {
    const int alpha = pixel[3] >> 8;
    for (int value : {pixel[0], pixel[1], pixel[2]}) {
      picture.rgb.push_back(is_deep_grey ? (value + 128) / 257
                                         : ((value >> 8) * alpha + 255 * (255 - alpha) + 127) / 255);
    }
  }
  return orientation.upright(std::move(picture));
}

}  // namespace

Picture read_picture(const std::string& path) {
  const std::string file = read_file(path);
  try {
    if (starts(file, "\xff\xd8")) return read_jpeg(file);
    if (starts(file, "\x89PNG")) return read_png(file);
    throw std::runtime_error("it is neither a JPEG nor a PNG; save it as one");
  } catch (const std::runtime_error& error) {
    throw std::runtime_error("cannot read " + path + ": " + error.what());
  }
}
