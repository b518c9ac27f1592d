// As much JSON as jobs, reports, settings and tensor headers need.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <locale>
#include <sstream>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

class Json {
 public:
  Json() = default;
  Json(const char* value) : kind_(Text), text_(value) {}
  Json(std::string value) : kind_(Text), text_(std::move(value)) {}
  template <typename T, typename = std::enable_if_t<std::is_arithmetic<T>::value>>
  Json(T value) : kind_(Number), number_(static_cast<double>(value)), is_flag_(std::is_same<T, bool>::value) {}
  template <typename T>
  Json(const std::vector<T>& values) : kind_(List), items_(values.begin(), values.end()) {}

  static Json list() { return Json(std::vector<Json>()); }
  static Json object() {
    Json made;
    made.kind_ = Object;
    return made;
  }
  static Json parse(const std::string& text) {
    const char* at = text.c_str();
    return read(at);
  }

  // False for null, false and 0.
  explicit operator bool() const { return kind_ == Number ? number_ != 0 : kind_ != Null; }
  double number() const { return number_; }
  const std::string& text() const { return text_; }
  const std::vector<Json>& items() const { return items_; }
  const std::vector<std::string>& keys() const { return keys_; }
  bool has(const std::string& key) const { return std::find(keys_.begin(), keys_.end(), key) != keys_.end(); }
  std::vector<std::string> texts() const {
    std::vector<std::string> found;
    for (const Json& item : items_) found.push_back(item.text_);
    return found;
  }

  const Json& operator[](const std::string& key) const {
    for (size_t index = 0; index < keys_.size(); ++index) {
      if (keys_[index] == key) return items_[index];
    }
    throw std::runtime_error("the settings have no " + key);
  }
  Json& set(const std::string& key, Json value) {
    for (size_t index = 0; index < keys_.size(); ++index) {
      if (keys_[index] == key) return items_[index] = std::move(value), *this;
    }
    keys_.push_back(key);
    return add(std::move(value));
  }
  Json& add(Json value) { return items_.push_back(std::move(value)), *this; }

  std::string dump() const {
    if (kind_ == Null || !std::isfinite(number_)) return "null";
    if (kind_ == Text) return quoted(text_);
    if (is_flag_) return number_ ? "true" : "false";
    if (kind_ == Number) {
      char digits[32];
      snprintf(digits, sizeof digits, "%.15g", number_);
      return digits;
    }
    std::string inside;
    for (size_t index = 0; index < items_.size(); ++index) {
      inside += (index ? ", " : "") + (kind_ == Object ? quoted(keys_[index]) + ": " : "") + items_[index].dump();
    }
    return kind_ == Object ? "{" + inside + "}" : "[" + inside + "]";
  }

 private:
  enum Kind { Null, Number, Text, List, Object } kind_ = Null;
  double number_ = 0;
  bool is_flag_ = false;
  std::string text_;
  std::vector<std::string> keys_;
  std::vector<Json> items_;

  static std::string quoted(const std::string& text) {
    std::string out = "\"";
    for (unsigned char each : text) {
      char escape[8];
      snprintf(escape, sizeof escape, each < 0x20 || each == '"' || each == '\\' ? "\\u%04x" : "%c", each);
      out += escape;
    }
    return out + "\"";
  }

  static char peek(const char*& at) {
    while (*at && strchr(" \n\r\t,:", *at)) ++at;
    if (!*at) throw std::runtime_error("JSON is cut short");
    return *at;
  }

  static Json read(const char*& at) {
    const char first = peek(at);
    if (first == '"') return read_text(at);
    if (first == '[' || first == '{') {
      Json made = first == '[' ? list() : object();
      for (++at; peek(at) != ']' && peek(at) != '}'; made.add(read(at))) {
        if (first == '{') made.keys_.push_back(read_text(at));
      }
      return ++at, made;
    }
    if (first == 'n' || first == 't' || first == 'f') {
      while (*at >= 'a' && *at <= 'z') ++at;
      return first == 'n' ? Json() : Json(first == 't');
    }
    const size_t length = strspn(at, "0123456789+-.eE");
    std::istringstream digits(std::string(at, length));
    digits.imbue(std::locale::classic());  // an app's own may have a decimal comma
    double number;
    if (!(digits >> number)) throw std::runtime_error("this is not JSON");
    return at += length, number;
  }

  // The host writes UTF-8 as it is, so only ASCII is ever escaped.
  static std::string read_text(const char*& at) {
    const std::string escapes = "bfnrt", meanings = "\b\f\n\r\t";
    std::string text;
    for (++at; *at != '"'; ++at) {
      if (!*at || (*at == '\\' && !at[1])) throw std::runtime_error("JSON is cut short");
      if (*at != '\\') {
        text += *at;
      } else if (*++at == 'u') {
        text += static_cast<char>(std::stoi(std::string(at + 1).substr(0, 4), nullptr, 16));
        at += 4;
      } else {
        const size_t found = escapes.find(*at);
        text += found == std::string::npos ? *at : meanings[found];
      }
    }
    return ++at, text;
  }
};
