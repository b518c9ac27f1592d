// This runtime is driven by its vendor's own program or API, so config.json has no setup, and nothing calls this.
#include "adapter.hpp"

std::unique_ptr<Adapter> load_model(const Json&) { throw std::logic_error("there is no adapter"); }
