#pragma once

#include <cstddef>
#include <ranges>
#include <type_traits>

#include "ranksim/dtype.hpp"
#include "ranksim/tensor.hpp"

namespace ranksim {
namespace detail {

struct Access;

template <class R>
concept ElementRange = std::ranges::contiguous_range<R> && std::ranges::sized_range<R> &&
    Element<std::ranges::range_value_t<R>>;

template <class R>
concept WritableRange = ElementRange<R> && std::ranges::borrowed_range<R> &&
    !std::is_const_v<std::remove_reference_t<std::ranges::range_reference_t<R>>>;

struct View {
  const void* data = nullptr;
  std::size_t count = 0;
  const Shape* shape = nullptr;  // only a tensor has one
  DType dtype = DType::float32;
  bool scalar = false;
  bool temporary = false;  // gone once the call returns
};

}  // namespace detail

// NOLINTBEGIN(bugprone-forwarding-reference-overload): the constraints keep copies out.

// What a call reads: a number, a contiguous range of numbers (array, vector, span) or a Tensor.
// It is made on the way into a call, and owns nothing. `{}` stands for a buffer that is not used.
class Input {
 public:
  Input() = default;

  template <class T>
  requires Element<std::remove_cvref_t<T>> Input(T&& value)
      : view_{.data = &value,
              .count = 1,
              .dtype = dtype_of<std::remove_cvref_t<T>>(),
              .scalar = true,
              .temporary = !std::is_lvalue_reference_v<T>} {}

  template <detail::ElementRange R>
  Input(R&& range)
      : view_{.data = std::ranges::data(range),
              .count = std::ranges::size(range),
              .dtype = dtype_of<std::ranges::range_value_t<R>>(),
              .temporary = !std::ranges::borrowed_range<R>} {}

  Input(const Tensor& tensor)
      : view_{.data = tensor.bytes_.data(),
              .count = tensor.size(),
              .shape = &tensor.shape_,
              .dtype = tensor.dtype_} {}

  Input(const Tensor&& tensor) : Input(tensor) { view_.temporary = true; }

 private:
  friend struct detail::Access;

  detail::View view_;
};

// What a call writes, and may read first: the same kinds of value, but never const or temporary.
class Output {
 public:
  Output() = default;

  template <Element T>
  Output(T& value) : input_(value) {}

  template <detail::WritableRange R>
  Output(R&& range) : input_(range) {}

  Output(Tensor& tensor) : input_(tensor) {}

 private:
  friend struct detail::Access;

  Input input_;
};

// NOLINTEND(bugprone-forwarding-reference-overload)

}  // namespace ranksim
