// A detector's outputs to objects: each box's best class, then non-maximum suppression within each class.
#pragma once

#include "outputs.hpp"

namespace my_model {

class Detector {
 public:
  explicit Detector(const Json& config)
      : task_(config["task"]),
        style_(task_["style"].text()),
        activation_(task_["activation"].text()),
        frame_(task_),
        boxes_(config, task_[style_ == "boxes_scores" ? "boxes" : "output"].text()),
        scores_(config, task_[style_ == "boxes_scores" ? "scores" : "output"].text()),
        min_score_(task_["min_score"].number()) {
    if (task_["class_ids"]) class_numbers_.emplace(config, task_["class_ids"].text());
    if (task_["anchors"]) lay_out_anchors(task_["anchors"]);
  }

  void detect(const std::vector<TensorView>& outputs, const Placement& placement, std::vector<Detection>& found) {
    candidates_.clear();
    style_ == "boxes_scores" ? read_boxes_and_scores(outputs) : read_yolo(outputs);
    std::sort(candidates_.begin(), candidates_.end(), [](const Candidate& one, const Candidate& other) {
      return one.score != other.score ? one.score > other.score : one.row < other.row;
    });
    suppress();
    found.clear();
    for (const Candidate& each : candidates_) {
      auto edge = [&](int side) -> float {
        const int axis = side % 2;
        return std::clamp(frame_.to_picture(each.box[side], axis, placement), 0.0,
                          frame_.picture_side(axis, placement));
      };
      const Detection object = {each.index, static_cast<float>(each.score), edge(0), edge(1), edge(2), edge(3)};
      if (object.right > object.left && object.bottom > object.top) found.push_back(object);
    }
  }

 private:
  static constexpr size_t MOST_CLASSES = 10000, MOST_CANDIDATES = 30000;
  using Box = std::array<double, 4>;
  struct Candidate {
    size_t row;
    int index;
    double score;
    Box box;  // corners, in the input's pixels
  };

  static Box from_centre(const Box& box) {
    return {box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2};
  }

  static Box box_in(const Table& table, size_t row) {
    return {table.at(row, 0), table.at(row, 1), table.at(row, 2), table.at(row, 3)};
  }

  void read_yolo(const std::vector<TensorView>& outputs) {
    const Table stored = boxes_.table_in(outputs), table = task_["transposed"] ? stored.transposed() : stored;
    if (table.columns != task_["width"].number()) throw std::runtime_error("the model's rows have changed in length");
    const bool is_decoded = style_ == "yolov10", has_objectness = style_ == "yolov5";
    for (size_t row = 0; row < table.rows; ++row) {
      activate(table, row, 4, is_decoded ? 5 : table.columns);
      if (is_decoded) {
        consider({row, class_numbered(table.at(row, 5)), row_[0], box_in(table, row)});
      } else {
        const auto classes = row_.begin() + has_objectness, best = std::max_element(classes, row_.end());
        consider({row, static_cast<int>(best - classes), *best * (has_objectness ? row_[0] : 1),
                  from_centre(box_in(table, row))});
      }
    }
  }

  void read_boxes_and_scores(const std::vector<TensorView>& outputs) {
    const Table boxes = boxes_.table_in(outputs);
    if (!boxes.rows) return;
    auto beside_boxes = [&](Output& output) {
      const Table stored = output.table_in(outputs), table = stored.rows == boxes.rows ? stored : stored.transposed();
      return table.rows == boxes.rows && boxes.columns == 4
                 ? table
                 : throw std::runtime_error("the boxes and their scores differ in number");
    };
    const Table scores = beside_boxes(scores_), numbers = class_numbers_ ? beside_boxes(*class_numbers_) : scores;
    const std::string &order = task_["box"].text(), &background = task_["background"].text();
    for (size_t row = 0; row < boxes.rows; ++row) {
      activate(scores, row, 0, scores.columns);
      const auto classes = row_.begin() + (background == "first"),
                 best = std::max_element(classes, row_.end() - (background == "last"));
      if (*best < min_score_) continue;
      Box box = box_in(boxes, row);
      if (!anchors_.empty()) box = from_anchor(box, anchors_.at(row));
      if (!anchors_.empty() || order == "cxcywh") box = from_centre(box);
      if (order == "yxyx") box = {box[1], box[0], box[3], box[2]};
      consider(
          {row, class_numbers_ ? class_numbered(numbers.at(row, 0)) : static_cast<int>(best - classes), *best, box});
    }
  }

  // -1 for a number that is no class.
  int class_numbered(double number) const {
    const double index = std::nearbyint(number);
    return index >= 0 && index < (task_["count"] ? task_["count"].number() : MOST_CLASSES) ? index : -1;
  }

  // Leaves the scores of those columns in row_.
  void activate(const Table& table, size_t row, size_t first, size_t end) {
    row_.resize(end - first);
    for (size_t column = first; column < end; ++column) row_[column - first] = table.at(row, column);
    my_model::activate(activation_, row_);
  }

  void consider(Candidate candidate) {
    Box& box = candidate.box;
    for (int side = 0; side < 4; ++side) box[side] = frame_.to_pixels(box[side], side % 2);
    const bool is_box = std::isfinite(box[0] + box[1] + box[2] + box[3]) && box[2] > box[0] && box[3] > box[1];
    if (is_box && candidate.index >= 0 && candidate.score >= min_score_) candidates_.push_back(candidate);
  }

  // Leaves the candidates to keep. YOLOv10 has done this itself.
  void suppress() {
    const size_t limit = task_["max_detections"].number(), considered = std::min(candidates_.size(), MOST_CANDIDATES);
    const double most_overlap = task_["nms_iou"].number();
    auto area = [](const Box& box) { return std::max(0.0, box[2] - box[0]) * std::max(0.0, box[3] - box[1]); };
    size_t kept = 0;
    for (size_t next = 0; next < considered && kept < limit; ++next) {
      const Candidate& rival = candidates_[next];
      auto hides = [&](const Candidate& better) {
        const Box &a = better.box, &b = rival.box;
        const double shared =
            area({std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]), std::min(a[3], b[3])});
        return better.index == rival.index && shared > most_overlap * (area(a) + area(b) - shared);
      };
      if (style_ == "yolov10" || std::none_of(candidates_.begin(), candidates_.begin() + kept, hides))
        candidates_[kept++] = rival;
    }
    candidates_.resize(kept);
  }

  // Centres and sides, as fractions of the input.
  void lay_out_anchors(const Json& anchors) {
    for (size_t grid = 0; grid < anchors["strides"].items().size(); ++grid) {
      const double stride = anchors["strides"].items()[grid].number();
      const int across = std::ceil(frame_.size[X] / stride), down = std::ceil(frame_.size[Y] / stride);
      for (int cell = 0; cell < across * down; ++cell) {
        for (const Json& side : anchors["sizes"].items().at(grid).items()) {
          auto share = [&](int axis) { return std::min(1.0, side.number() / frame_.size[axis]); };
          anchors_.push_back({(cell % across + 0.5) / across, (cell / across + 0.5) / down, share(X), share(Y)});
        }
      }
    }
  }

  Box from_anchor(const Box& offsets, const Box& anchor) const {
    const std::vector<Json>& variances = task_["anchors"]["variances"].items();
    auto centre = [&](int axis) { return anchor[axis] + offsets[axis] * variances.at(0).number() * anchor[2 + axis]; };
    auto side = [&](int axis) { return anchor[2 + axis] * std::exp(offsets[2 + axis] * variances.at(1).number()); };
    return {centre(X), centre(Y), side(X), side(Y)};
  }

  Json task_;
  std::string style_, activation_;
  Frame frame_;
  Output boxes_, scores_;
  std::optional<Output> class_numbers_;
  double min_score_;
  std::vector<Box> anchors_;
  std::vector<double> row_;
  std::vector<Candidate> candidates_;
};

}  // namespace my_model
