// What the demo and the check share: their options, and the model that those ask for.
#pragma once

#include <iostream>

#include "files.hpp"
#include "my_model.hpp"
#include "tensors.hpp"

inline void read_raw(const std::string& path, const my_model::TensorView& tensor) {
  const std::string bytes = read_file(path);
  if (bytes.size() != tensor.bytes()) {
    throw std::runtime_error(path + " has " + std::to_string(bytes.size()) + " bytes, but " + tensor.name + " is " +
                             tensor.dtype + " " + Json(tensor.shape).dump() + ", which takes " +
                             std::to_string(tensor.bytes()));
  }
  bytes.copy(static_cast<char*>(tensor.data), bytes.size());
}

inline std::vector<double> values_of(const my_model::TensorView& tensor) {
  std::vector<double> values(tensor.count());
  return tensor.read(values.data()), values;
}

// Where another program runs the model, as snpe-net-run does, ours runs twice: with --write-raw FOLDER before it, and
// with --read-raw FOLDER after it.
class Program {
 public:
  // Returns the exit status.
  template <typename Main>
  static int run(int count, char** arguments, const char* usage, Main main) {
    try {
      Program program({arguments + 1, arguments + count});
      if (program.operands.size() < 2) return std::cerr << "usage: " << arguments[0] << " " << usage << "\n", 2;
      my_model::Model model(program.operands[0], program.network());
      program.operands.erase(program.operands.begin());
      return main(program, model);
    } catch (const std::exception& error) {
      return std::cerr << error.what() << "\n", 1;
    }
  }

  std::vector<std::string> operands;
  bool wants_json = false, has_answers = true;

 private:
  explicit Program(const std::vector<std::string>& arguments) {
    for (auto each = arguments.begin(); each != arguments.end(); ++each) {
      if (*each == "--json") {
        wants_json = true;
      } else if ((*each == "--write-raw" || *each == "--read-raw") && each + 1 != arguments.end()) {
        has_answers = *each == "--read-raw";
        raw_folder_ = *++each;
      } else {
        operands.push_back(*each);
      }
    }
  }

  my_model::Network network() {
    if (raw_folder_.empty()) return nullptr;
    return [this](const std::vector<my_model::TensorView>& inputs, const std::vector<my_model::TensorView>& outputs) {
      const std::string run = std::to_string(runs_++);
      if (!has_answers) return write_inputs(run, inputs);
      for (const auto& output : outputs)
        read_raw(raw_folder_ + "/out/Result_" + run + "/" + output.name + ".raw", output);
    };
  }

  void write_inputs(const std::string& run, const std::vector<my_model::TensorView>& inputs) {
    for (size_t index = 0; index < inputs.size(); ++index) {
      const std::string path = raw_folder_ + "/" + run + "-" + std::to_string(index) + ".raw";
      create(path).write(static_cast<const char*>(inputs[index].data), inputs[index].bytes()).flush();
      list_ += inputs[index].name + ":=" + path + (index + 1 < inputs.size() ? " " : "\n");
    }
    create(raw_folder_ + "/list.txt") << list_ << std::flush;
  }

  std::string raw_folder_, list_;
  int runs_ = 0;
};
