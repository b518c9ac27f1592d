// Whole files.
#pragma once

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <string>

inline std::string read_file(const std::string& path) {
  std::string content;
  char chunk[1 << 14];
  FILE* file = fopen(path.c_str(), "rb");
  while (file && !feof(file) && !ferror(file)) content.append(chunk, fread(chunk, 1, sizeof chunk, file));
  const int error = !file || ferror(file) ? errno : 0;
  if (file) fclose(file);
  if (error) throw std::runtime_error("cannot read " + path + ": " + strerror(error));
  return content;
}
