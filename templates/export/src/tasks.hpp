// What the outputs mean: classes, points, or detections.
#pragma once

#include "detection.hpp"

namespace my_model {

class Decoder {
 public:
  explicit Decoder(const Json& config) : task_(config["task"]["name"].text()) {
    const Json& task = config["task"];
    if (task_ == "classification" || task_ == "landmarks") output_.emplace(config, task["output"].text());
    if (task_ == "classification") activation_ = task["activation"].text();
    if (task_ == "landmarks")
      frame_.emplace(task), order_ = task["order"].text(), result_.points.resize(task["count"].number());
    if (task_ == "detection") detector_.emplace(config);
  }

  const Result& decode(const std::vector<TensorView>& outputs, const Placement& placement) {
    if (task_ == "classification") rank(output_->scores_in(outputs));
    if (task_ == "landmarks") place(output_->first_in(outputs), placement);
    if (task_ == "detection") detector_->detect(outputs, placement, result_.detections);
    return result_;
  }

 private:
  void rank(std::vector<double>& scores) {
    order_of_classes_.resize(scores.size());
    std::iota(order_of_classes_.begin(), order_of_classes_.end(), 0);
    const auto best = order_of_classes_.begin(), end = best + std::min(TOP, scores.size());
    std::partial_sort(best, end, order_of_classes_.end(), [&](int one, int other) {
      return scores[one] != scores[other] ? scores[one] > scores[other] : one < other;
    });
    activate(activation_, scores);
    result_.classes.clear();
    for (auto index = best; index < end; ++index) result_.classes.push_back({*index, finite(scores[*index])});
  }

  void place(const std::vector<double>& values, const Placement& placement) {
    const size_t count = result_.points.size(), step = order_ == "xxyy" ? 1 : order_.size() / 2,
                 to_y = order_ == "xxyy" ? count : 1;
    for (size_t index = 0; index < count; ++index) {
      auto along = [&](int axis) {
        return finite(
            frame_->to_picture(frame_->to_pixels(values.at(index * step + axis * to_y), axis), axis, placement));
      };
      result_.points[index] = {along(X), along(Y)};
    }
  }

  static float finite(double value) {
    return std::isfinite(value) ? value : throw std::runtime_error("the model's output holds infinity");
  }

  static constexpr size_t TOP = 5;
  std::string task_, order_, activation_;
  std::optional<Output> output_;
  std::optional<Frame> frame_;
  std::optional<Detector> detector_;
  std::vector<int> order_of_classes_;
  Result result_;
};

}  // namespace my_model
