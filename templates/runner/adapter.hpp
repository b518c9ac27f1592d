// What the harness needs from a runtime. Failures are exceptions, whose text is shown to the user.
#pragma once

#include <link.h>

#include <chrono>
#include <memory>

#include "tensors.hpp"

inline double now_ms() {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Where a library that is loaded lies, such as "libarmnn.so". An app has no LD_LIBRARY_PATH that would tell.
inline std::string folder_of_library(const std::string& name) {
  std::pair<std::string, std::string> search = {"/" + name, "."};
  auto visit = [](dl_phdr_info* library, size_t, void* data) -> int {
    auto& [wanted, folder] = *static_cast<decltype(search)*>(data);
    const std::string path = library->dlpi_name ? library->dlpi_name : "";
    const size_t slash = path.rfind('/');
    if (slash == std::string::npos || path.compare(slash, wanted.size(), wanted)) return 0;
    return folder = path.substr(0, slash), 1;
  };
  dl_iterate_phdr(visit, &search);
  return search.second;
}

// One run of one layer, in a profile.
inline Json layer_call(const std::string& name, const std::string& type, const std::string& where, double milliseconds) {
  return Json::list().add(name).add(type).add(where).add(milliseconds);
}

class Adapter {
 public:
  virtual ~Adapter() = default;
  // Prepares what is not timed. The sample outlives the runs that follow, and its values may change between them.
  virtual void bind(Sample& inputs) = 0;
  // One inference, as it is timed: from handing over the inputs until the outputs can be read.
  virtual void infer() = 0;
  // Those of the last inference, in memory that is used again for the next.
  virtual const Sample& outputs() { return answer_; }
  // Writes what operators really run on the bound sample.
  virtual void trace(const std::string& folder) = 0;
  // Keeps what speeds up the next start, such as tuned GPU kernels.
  virtual void save_state() {}
  // Where the setup has `profile`: what all inferences recorded, for the runtime's profile.py. Null where this model gave nothing.
  virtual Json profile() { return Json(); }

  std::string backend_used;
  Json settings = Json::object();  // what an app must set to get the same answers

 protected:
  Sample answer_;
};

// Each runtime's adapter.cpp defines these two.
std::unique_ptr<Adapter> load_model(const Json& setup);
std::string runtime_version();
