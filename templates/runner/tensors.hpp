// A file of samples. Each is a line of JSON that lists its tensors, then their raw bytes in that order.
#pragma once

#include <cstdint>
#include <fstream>

#include "json.hpp"

struct Tensor {
  std::string dtype;  // as numpy names it
  std::vector<int64_t> shape;
  std::vector<char> bytes;

  size_t count() const {
    size_t product = 1;
    for (int64_t size : shape) product *= size;
    return product;
  }
  size_t item_size() const { return dtype == "bool" ? 1 : std::stoi(dtype.substr(dtype.find_first_of("1368"))) / 8; }
  void fill(const void* data) {
    const char* start = static_cast<const char*>(data);
    bytes.assign(start, start + count() * item_size());
  }
};

// In the order of the job's inputs, or of its outputs.
using Sample = std::vector<Tensor>;

inline bool read_sample(std::istream& file, const std::vector<std::string>& names, Sample& sample) {
  std::string line;
  if (!std::getline(file, line)) return false;
  const Json header = Json::parse(line);
  sample.assign(names.size(), Tensor());
  for (const Json& entry : header.items()) {
    size_t position = 0;
    while (names.at(position) != entry["name"].text()) ++position;
    Tensor& tensor = sample[position];
    tensor.dtype = entry["dtype"].text();
    for (const Json& size : entry["shape"].items()) tensor.shape.push_back(size.number());
    tensor.bytes.resize(tensor.count() * tensor.item_size());
    if (!file.read(tensor.bytes.data(), tensor.bytes.size())) throw std::runtime_error("the inputs are cut short");
  }
  return true;
}

inline void write_sample(std::ostream& file, const std::vector<std::string>& names, const Sample& sample) {
  Json header = Json::list();
  for (size_t index = 0; index < names.size(); ++index) {
    const Tensor& tensor = sample[index];
    header.add(Json::object().set("name", names[index]).set("dtype", tensor.dtype).set("shape", tensor.shape));
  }
  file << header.dump() << '\n';
  for (const Tensor& tensor : sample) file.write(tensor.bytes.data(), tensor.bytes.size());
}

// A full disk throws.
inline std::ofstream create(const std::string& path) {
  std::ofstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit | std::ios::badbit);
  return file;
}
