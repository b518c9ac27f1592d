// Prints the model's answer for each picture. A model that takes none gets one raw file for each of its inputs.
#include "picture.hpp"
#include "program.hpp"

using namespace my_model;

namespace {

void print_text(const Model& model, const Result& result) {
  for (const Class& each : result.classes) printf("  %.3f  %s\n", each.score, model.class_name(each.index).c_str());
  for (size_t index = 0; index < result.points.size(); ++index) {
    printf("  %zu: %.1f,%.1f\n", index, result.points[index].x, result.points[index].y);
  }
  for (const Detection& each : result.detections) {
    printf("  %.3f  %s  %.0f %.0f %.0f %.0f\n", each.score, model.class_name(each.index).c_str(), each.left, each.top,
           each.right, each.bottom);
  }
  if (!result.classes.empty() || !result.points.empty() || !result.detections.empty()) return;
  for (const TensorView& output : model.outputs()) {
    std::vector<double> values = values_of(output);
    printf("  %s %s:", output.name.c_str(), Json(output.shape).dump().c_str());
    for (size_t index = 0; index < std::min<size_t>(values.size(), 10); ++index) printf(" %.5g", values[index]);
    puts(values.size() > 10 ? " and more" : "");
  }
}

void print_json(const std::string& input, const Model& model, const Result& result) {
  Json classes = Json::list(), points = Json::list(), detections = Json::list(), outputs = Json::object();
  auto named = [&model](int index, float score) {
    return Json::object().set("index", index).set("name", model.class_name(index)).set("score", score);
  };
  for (const Class& each : result.classes) classes.add(named(each.index, each.score));
  for (const Point& each : result.points) points.add(std::vector{each.x, each.y});
  for (const Detection& each : result.detections) {
    detections.add(named(each.index, each.score).set("box", std::vector{each.left, each.top, each.right, each.bottom}));
  }
  for (const TensorView& each : model.outputs()) {
    outputs.set(each.name,
                Json::object().set("dtype", each.dtype).set("shape", each.shape).set("values", values_of(each)));
  }
  Json answer =
      Json::object().set("input", input).set("classes", classes).set("points", points).set("detections", detections);
  puts(answer.set("outputs", outputs).dump().c_str());
}

int answer_each(const Program& program, Model& model) {
  auto print = [&](const std::string& input, const Result& result) {
    if (!program.has_answers) return;
    if (program.wants_json) return print_json(input, model, result);
    puts(input.c_str());
    print_text(model, result);
  };
  if (model.takes_images()) {
    for (const std::string& path : program.operands) print(path, model.infer(read_picture(path).image()));
    return 0;
  }
  const std::vector<TensorView>& inputs = model.inputs();
  if (program.operands.size() != inputs.size()) {
    throw std::runtime_error("this model takes no pictures; give one raw file for each of its " +
                             std::to_string(inputs.size()) + " inputs");
  }
  for (size_t index = 0; index < inputs.size(); ++index) read_raw(program.operands[index], inputs[index]);
  print(program.operands[0], model.infer());
  return 0;
}

}  // namespace

int main(int count, char** arguments) {
  return Program::run(count, arguments, "[--json] MODEL_FOLDER PICTURE...", answer_each);
}
