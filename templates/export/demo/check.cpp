// Runs the golden samples, and compares the preprocessing, the outputs and the answers with edgepipe's.
#include <cmath>
#include <map>
#include <sstream>

#include "picture.hpp"
#include "program.hpp"

using namespace my_model;
using Values = std::vector<double>;

namespace {

std::vector<Sample> read_samples(const std::string& path, const std::vector<TensorView>& tensors) {
  std::vector<std::string> names;
  for (const TensorView& tensor : tensors) names.push_back(tensor.name);
  std::istringstream file(read_file(path));
  std::vector<Sample> samples;
  for (Sample sample; read_sample(file, names, sample);) samples.push_back(sample);
  return samples;
}

Values values_of(Tensor& tensor) {
  return ::values_of(TensorView{"", tensor.dtype, tensor.shape, tensor.bytes.data()});
}

// NaN where either has one. Infinities that match are no error.
double distance(const Values& one, const Values& other) {
  if (one.size() != other.size()) return INFINITY;
  double sum = 0;
  for (size_t index = 0; index < one.size(); ++index) {
    if (one[index] != other[index]) sum += std::pow(one[index] - other[index], 2);
  }
  return std::sqrt(sum);
}

double length(const Values& values) {
  double sum = 0;
  for (double value : values) sum += std::isfinite(value) ? value * value : 0;
  return std::sqrt(sum);
}

// std::max would pass over NaN.
double worse(double one, double other) { return one > other || std::isnan(one) ? one : other; }

class Check {
 public:
  Check(const std::string& folder, Model& model)
      : folder_(folder),
        model_(model),
        golden_(Json::parse(read_file(folder + "/golden.json"))),
        inputs_(read_samples(folder + "/inputs.bin", model.inputs())),
        outputs_(read_samples(folder + "/outputs.bin", model.outputs())) {
    if (inputs_.size() != golden_["samples"].number() || inputs_.size() != outputs_.size()) {
      throw std::runtime_error(folder + " lacks some of its samples");
    }
  }

  int run(bool has_answers) {
    for (size_t sample = 0; sample < inputs_.size(); ++sample) {
      infer(sample);
      if (has_answers && golden_["pictures"]) compare_inputs(sample);
      if (has_answers) compare_outputs(sample);
      if (has_answers && !golden_["answers"].items().empty()) compare_answer(sample);
    }
    if (has_answers) puts(failures_ ? "FAILED" : "passed");
    return failures_ > 0;
  }

 private:
  void infer(size_t sample) {
    if (golden_["pictures"])
      return void(model_.infer(read_picture(folder_ + "/" + std::to_string(sample) + ".png").image()));
    for (size_t index = 0; index < model_.inputs().size(); ++index) {
      const TensorView& input = model_.inputs()[index];
      input.write(same_size(values_of(inputs_[sample][index]), input).data());
    }
    model_.infer();
  }

  static Values same_size(Values values, const TensorView& input) {
    return values.size() == input.count() ? values
                                          : throw std::runtime_error("the golden " + input.name + " has another size");
  }

  void compare_inputs(size_t sample) {
    for (size_t index = 0; index < model_.inputs().size(); ++index) {
      const TensorView& input = model_.inputs()[index];
      if (!golden_["grey_levels"].has(input.name)) continue;  // a constant
      const Values found = ::values_of(input), wanted = same_size(values_of(inputs_[sample][index]), input);
      double worst = 0;
      for (size_t at = 0; at < found.size(); ++at) worst = worse(worst, std::abs(found[at] - wanted[at]));
      report(sample, "input " + input.name + ", in grey levels,", worst / golden_["grey_levels"][input.name].number(),
             1.001);
    }
  }

  void compare_outputs(size_t sample) {
    const Json& tolerances = golden_["tolerances"];
    for (size_t index = 0; index < model_.outputs().size(); ++index) {
      const TensorView& output = model_.outputs()[index];
      if (!tolerances.has(output.name)) continue;  // the gates ignore it, and the device did not give it
      const Values found = ::values_of(output), wanted = values_of(outputs_[sample][index]);
      const double error = distance(found, wanted), scale = length(wanted);
      report(sample, "output " + output.name, error ? error / scale : 0, tolerances[output.name].number());
      // An output that hardly varies would be within the tolerance even if it ignored its input.
      for (size_t other = 0; other < sample; ++other) {
        const bool should_differ =
            distance(wanted, values_of(outputs_[other][index])) > golden_["least_change"].number() * scale;
        if (should_differ && found == found_[{other, index}]) {
          fail(sample, "output " + output.name + " is the same as for sample " + std::to_string(other));
        }
      }
      found_[{sample, index}] = found;
    }
  }

  // From the golden outputs, so that the device's rounding cannot reorder classes or move a score past a threshold.
  void compare_answer(size_t sample) {
    for (size_t index = 0; index < model_.outputs().size(); ++index) {
      const Values wanted = values_of(outputs_[sample][index]);
      if (wanted.size() != model_.outputs()[index].count())
        return void(printf("      sample %zu: the answer is not compared, as an output has another size\n", sample));
      model_.outputs()[index].write(wanted.data());
    }
    const Result& result = model_.decode();
    const Json& answer = golden_["answers"].items().at(sample);
    const std::vector<Json>& wanted = answer.items().at(0).items();
    const size_t count = result.classes.size() + result.points.size() + result.detections.size();
    if (count != wanted.size())
      return fail(sample, "the answer has " + std::to_string(count) + " entries, not " + std::to_string(wanted.size()));
    double worst = 0;
    auto compare = [&worst](const Values& found, const std::vector<Json>& golden) {
      for (size_t at = 0; at < found.size(); ++at) {
        const double value = golden.at(at).number();
        worst = worse(worst, std::abs(found[at] - static_cast<float>(value)) / std::max(1.0, std::abs(value)));
      }
    };
    auto compare_class = [&](const auto& found, const Json& golden) {
      compare({1.0 * found.index, found.score}, {golden["index"], golden["score"]});
      if (const std::string name = model_.class_name(found.index); golden["name"] && name != golden["name"].text())
        fail(sample, "the answer names " + name + ", not " + golden["name"].text());
    };
    auto next = wanted.begin();
    for (const Class& each : result.classes) compare_class(each, *next++);
    for (const Point& each : result.points) compare({each.x, each.y}, next++->items());
    for (const Detection& each : result.detections) {
      compare_class(each, *next);
      compare({each.left, each.top, each.right, each.bottom}, (*next++)["box"].items());
    }
    report(sample, "the answer", worst, 1e-5);
  }

  void fail(size_t sample, const std::string& fault) {
    printf("FAIL  sample %zu: %s\n", sample, fault.c_str());
    ++failures_;
  }

  void report(size_t sample, const std::string& what, double error, double limit) {
    const bool passes = error <= limit;
    printf("%s  sample %zu: %s is off by %.3g; the limit is %.3g\n", passes ? "ok  " : "FAIL", sample, what.c_str(),
           error, limit);
    failures_ += !passes;
  }

  std::string folder_;
  Model& model_;
  Json golden_;
  std::vector<Sample> inputs_, outputs_;
  std::map<std::pair<size_t, size_t>, Values> found_;
  int failures_ = 0;
};

}  // namespace

int main(int count, char** arguments) {
  return Program::run(count, arguments, "MODEL_FOLDER GOLDEN_FOLDER", [](const Program& program, Model& model) {
    return Check(program.operands[0], model).run(program.has_answers);
  });
}
