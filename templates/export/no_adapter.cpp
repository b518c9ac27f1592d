// This runtime is driven by its vendor's own program or API, so the Model only prepares and decodes.
#include "adapter.hpp"

std::unique_ptr<Adapter> load_model(const Json&) {
  throw std::runtime_error("this project has no built-in runtime; give the Model a Network, or use `make run`");
}
