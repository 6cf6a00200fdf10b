#pragma once

#include <cstddef>
#include <initializer_list>
#include <span>
#include <vector>

#include "ranksim/dtype.hpp"
#include "ranksim/scalar.hpp"
#include "ranksim/site.hpp"

namespace ranksim {

using Shape = std::vector<std::size_t>;

// A small dense tensor whose dtype and shape are known only at run time, as in PyTorch. Every
// access is checked against the rank's pending calls, so a race is reported at the line that ran
// it.
class Tensor {
 public:
  // `torch.tensor(value)`: no dimensions.
  static Tensor scalar(Scalar value);
  static Tensor scalar(Scalar value, DType dtype);

  // `torch.tensor([...])`: one dimension. Without a dtype it is inferred as PyTorch infers it.
  static Tensor of(std::span<const Scalar> values);
  static Tensor of(std::span<const Scalar> values, DType dtype);
  static Tensor of(std::initializer_list<Scalar> values) { return of(std::span(values)); }
  static Tensor of(std::initializer_list<Scalar> values, DType dtype) {
    return of(std::span(values), dtype);
  }

  static Tensor zeros(Shape shape, DType dtype = DType::float32);

  Tensor(const Tensor& other, Site site = Site::here());
  Tensor(Tensor&& other) noexcept = default;
  Tensor& operator=(Tensor other) noexcept;
  ~Tensor();

  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] std::size_t size() const { return bytes_.size() / size_of(dtype_); }

  // Elements by their index in row-major order. `at` keeps the tensor's dtype, as `t[i]` does.
  [[nodiscard]] Scalar at(std::size_t index, Site site = Site::here()) const;
  void set(std::size_t index, Scalar value, Site site = Site::here());

  // The only element, as a Python number.
  [[nodiscard]] Scalar item(Site site = Site::here()) const;

  // `t *= factor`, in place.
  void scale(Scalar factor, Site site = Site::here());

  // `t + other`, with PyTorch's promotion. The shapes are equal, or one side has one element.
  [[nodiscard]] Tensor plus(const Tensor& other, Site site = Site::here()) const;

  [[nodiscard]] Tensor to(DType dtype, Site site = Site::here()) const;
  [[nodiscard]] Tensor reshaped(Shape shape, Site site = Site::here()) const;

 private:
  friend class Input;

  Tensor(Shape shape, DType dtype);

  DType dtype_;
  Shape shape_;
  std::vector<std::byte> bytes_;
};

}  // namespace ranksim
