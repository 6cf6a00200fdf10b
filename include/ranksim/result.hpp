#pragma once

#include <cstddef>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "ranksim/scalar.hpp"
#include "ranksim/tensor.hpp"

namespace ranksim {
namespace detail {
struct Access;
}

// What a rank returned, flattened to numbers with paths such as `["recall"][2]`. It can be made
// from a number, a Scalar or a Tensor, and from any nesting of optionals, ranges, tuples and maps
// with string or integer keys. The empty Result is "nothing".
class Result {
 public:
  struct Entry {
    std::string path;
    Scalar value;
  };

  Result() = default;

  template <class T>
  explicit Result(const T& value) {
    add({}, value);
  }

  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }

 private:
  friend struct detail::Access;

  template <class T>
  void add(const std::string& path, const T& value) {
    if constexpr (std::is_same_v<T, Result>) {
      for (const Entry& entry : value.entries_)
        entries_.push_back({path + entry.path, entry.value});
    } else if constexpr (std::is_convertible_v<T, Scalar>) {
      entries_.push_back({path, value});
    } else if constexpr (detail::kIsSmallFloat<T>) {
      entries_.push_back({path, Scalar(tensor_type(T::kType), static_cast<float>(value))});
    } else if constexpr (std::is_same_v<T, Tensor>) {
      for (std::size_t i = 0; i < value.size(); ++i) {
        add(value.shape().empty() ? path : path + subscript(i), value.at(i));
      }
    } else if constexpr (requires { value.has_value(); }) {
      if (value.has_value()) add(path, *value);
    } else if constexpr (!std::ranges::range<T> && requires { std::tuple_size<T>::value; }) {
      std::size_t index = 0;
      std::apply([&](const auto&... items) { (add(path + subscript(index++), items), ...); },
                 value);
    } else if constexpr (requires { typename T::mapped_type; }) {
      for (const auto& [key, item] : value) add(path + subscript(key), item);
    } else {
      static_assert(std::ranges::range<T>, "a rank cannot return this type: see ranksim::Result");
      std::size_t index = 0;
      for (const std::ranges::range_value_t<T>& item : value) add(path + subscript(index++), item);
    }
  }

  template <class Key>
  static std::string subscript(const Key& key) {
    std::string text(1, '[');
    if constexpr (std::is_integral_v<Key>) {
      return text.append(std::to_string(key)).append("]");
    } else {
      return text.append("\"").append(std::string_view(key)).append("\"]");
    }
  }

  std::vector<Entry> entries_;
};

// On one line: `0.75`, or `["recall"][0] = 0.5, ["recall"][1] = 1.0`.
[[nodiscard]] std::string to_string(const Result& result);

namespace detail {

template <class Body, class... Args>
Result invoke_for_result(Body& body, Args&... args) {
  if constexpr (std::is_void_v<std::invoke_result_t<Body&, Args&...>>) {
    body(args...);
    return {};
  } else {
    return Result(body(args...));
  }
}

}  // namespace detail
}  // namespace ranksim
