// What the harness needs from a runtime. Failures are exceptions, whose text is shown to the user.
#pragma once

#include <memory>

#include "tensors.hpp"

class Adapter {
 public:
  virtual ~Adapter() = default;
  // Prepares what is not timed. The sample outlives the runs that follow.
  virtual void bind(Sample& inputs) = 0;
  // One inference, as it is timed: from handing over the inputs until the outputs can be read.
  virtual void infer() = 0;
  // Those of the last inference.
  virtual Sample outputs() = 0;
  // Writes what operators really run on the bound sample.
  virtual void trace(const std::string& folder) = 0;
  // Keeps what speeds up the next start, such as tuned GPU kernels.
  virtual void save_state() {}

  std::string backend_used;
  Json settings = Json::object();  // what an app must set to get the same answers
};

// Each runtime's adapter.cpp defines these two.
std::unique_ptr<Adapter> load_model(const Json& setup);
std::string runtime_version();
