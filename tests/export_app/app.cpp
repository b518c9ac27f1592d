// MODEL_FOLDER: uses the exported class as an app would. Prints what it finds.
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "net_model.hpp"

using namespace net_model;

size_t allocations = 0;
void* operator new(size_t size) { return ++allocations, malloc(size); }
void operator delete(void* memory) noexcept { free(memory); }
void operator delete(void* memory, size_t) noexcept { free(memory); }

// The same picture in each format, with a gap after each row.
float best_score(Model& model, PixelFormat format, std::vector<int> channels, bool is_grey = false) {
  const size_t width = 50, height = 30, stride = width * channels.size() + 7;
  std::vector<uint8_t> bytes(stride * height, 99);
  for (size_t at = 0; at < width * height * channels.size(); ++at) {
    const size_t pixel = at / channels.size(), row = pixel / width;
    bytes[at + 7 * row] = pixel % width * 2 + row + (is_grey ? 0 : 60 * channels[at % channels.size()]);
  }
  return model.infer({bytes.data(), width, height, format, stride}).classes.at(0).score;
}

int main(int, char** arguments) {
  Model model(arguments[1]);
  const float colour = best_score(model, PixelFormat::Rgb, {0, 1, 2}),
              grey = best_score(model, PixelFormat::Gray, {0}, true);
  const bool agree = colour != grey && colour == best_score(model, PixelFormat::Bgr, {2, 1, 0}) &&
                     colour == best_score(model, PixelFormat::Rgba, {0, 1, 2, 3}) &&
                     colour == best_score(model, PixelFormat::Bgra, {2, 1, 0, 3}) &&
                     grey == best_score(model, PixelFormat::Rgb, {0, 1, 2}, true);
  printf("formats agree: %d\n", agree);

  // With a Network, so that the runtime's own do not count.
  Model bare(arguments[1], [](const auto&, const auto&) {});
  const uint8_t pixels[3 * 40 * 20] = {};
  bare.infer({pixels, 40, 20});
  allocations = 0;
  for (int run = 0; run < 3; ++run) bare.infer({pixels, 40, 20});
  printf("allocations: %zu\n", allocations);
  try {
    bare.infer({pixels, 40, 20, PixelFormat::Rgb, 40});
  } catch (const std::invalid_argument& error) {
    puts(error.what());
  }
}
