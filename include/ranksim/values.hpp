#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "ranksim/choices.hpp"
#include "ranksim/scalar.hpp"

namespace ranksim {
namespace detail {

struct ValueSpec {
  enum class Kind : std::uint8_t { floats, integers, keys, drawn };

  Kind kind = Kind::floats;
  Scalar low{};
  Scalar high{};
  std::vector<std::string> keys{};
  std::vector<ScalarType> types{};
  std::function<Scalar(Choices&)> draw{};
  bool with_nan = false;
  bool with_infinity = false;
};

}  // namespace detail

// The values that a column accepts. Make one with the functions below.
class Values {
 public:
  explicit Values(detail::ValueSpec spec) : spec_(std::move(spec)) {}

  // The types that the numbers may arrive as, the plainest first. A batch has one type throughout.
  [[nodiscard]] Values as(std::vector<ScalarType> types) const;

  // For floats. Minus infinity comes only where the range has negative numbers.
  [[nodiscard]] Values with_nan() const;
  [[nodiscard]] Values with_infinity() const;

  [[nodiscard]] const detail::ValueSpec& spec() const { return spec_; }

 private:
  detail::ValueSpec spec_;
};

// Both ends are included, though floats keep to a binary grid so that their sums are exact.
[[nodiscard]] Values floats(double low, double high);
[[nodiscard]] Values integers(std::int64_t low, std::int64_t high);
[[nodiscard]] Values bools();
[[nodiscard]] Values keys(std::vector<std::string> names);

// Numbers of your own: `draw(Choices&)` returns a bool, an integer or a float.
template <class Draw>
[[nodiscard]] Values drawn(Draw draw) {
  static_assert(std::is_arithmetic_v<std::invoke_result_t<Draw&, Choices&>>,
                "return a bool, an integer or a float, and give other types with .as({...})");
  const Scalar plainest = std::invoke_result_t<Draw&, Choices&>{};
  return Values({.kind = detail::ValueSpec::Kind::drawn,
                 .types = {plainest.type()},
                 .draw = std::move(draw)});
}

}  // namespace ranksim
