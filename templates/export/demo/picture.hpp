// Reads a JPEG or a PNG as edgepipe does: upright, in 8-bit RGB, and on white where it is transparent.
#pragma once

#include "my_model.hpp"

struct Picture {
  int width, height;
  std::vector<uint8_t> rgb;

  my_model::Image image() const { return {rgb.data(), width, height}; }
};

Picture read_picture(const std::string& path);
