#include "ranksim/tensor.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "ranksim/error.hpp"
#include "sim/api/backend.hpp"
#include "sim/api/promotion.hpp"
#include "sim/model/numeric/elements.hpp"

namespace ranksim {
namespace {

using model::Use;

std::size_t elements_in(const Shape& shape) {
  std::size_t count = 1;
  for (const std::size_t extent : shape) {
    if (__builtin_mul_overflow(count, extent, &count) || count > SIZE_MAX / 8) {
      throw std::length_error(fmt::format("a tensor of shape [{}]", fmt::join(shape, ", ")));
    }
  }
  return count;
}

void announce(std::span<const std::byte> bytes, Use use, const Site& site) {
  detail::Backend* const rank = detail::Backend::current;
  if (rank != nullptr && !bytes.empty()) rank->use(bytes.data(), bytes.size(), use, site);
}

Scalar read(DType dtype, const std::vector<std::byte>& bytes, std::size_t index) {
  return model::visit_dtype(dtype, [&]<class T>(T) {
    return Scalar(tensor_type(dtype), +model::load<T>(bytes.data(), index));
  });
}

void write(DType dtype, std::vector<std::byte>& bytes, std::size_t index, Scalar value) {
  if (dtype == DType::boolean) value = value.as<bool>();
  model::visit_dtype(dtype, [&]<class T>(T) { model::store(bytes.data(), index, value.as<T>()); });
}

void check_index(std::size_t index, std::size_t size, const Site& site) {
  if (index >= size) {
    throw Error(fmt::format("index {} is past a tensor of {} elements", index, size), site);
  }
}

// A tensor with dimensions outranks one without, unless that is of a higher category.
DType dtype_of_sum(const Tensor& a, const Tensor& b) {
  if (a.shape().empty() == b.shape().empty()) return api::promote_tensors(a.dtype(), b.dtype());
  const DType weak = a.shape().empty() ? a.dtype() : b.dtype();
  const DType strong = a.shape().empty() ? b.dtype() : a.dtype();
  return api::category_of(weak) > api::category_of(strong) ? weak : strong;
}

}  // namespace

Tensor::Tensor(Shape shape, DType dtype)
    : dtype_(dtype), shape_(std::move(shape)), bytes_(elements_in(shape_) * size_of(dtype)) {}

Tensor Tensor::zeros(Shape shape, DType dtype) { return {std::move(shape), dtype}; }

Tensor Tensor::scalar(Scalar value) { return scalar(value, api::infer_dtype({&value, 1})); }

Tensor Tensor::scalar(Scalar value, DType dtype) {
  Tensor tensor(Shape{}, dtype);
  write(dtype, tensor.bytes_, 0, value);
  return tensor;
}

Tensor Tensor::of(std::span<const Scalar> values) { return of(values, api::infer_dtype(values)); }

Tensor Tensor::of(std::span<const Scalar> values, DType dtype) {
  Tensor tensor(Shape{values.size()}, dtype);
  for (std::size_t i = 0; i < values.size(); ++i) write(dtype, tensor.bytes_, i, values[i]);
  return tensor;
}

Tensor::Tensor(const Tensor& other, Site site)
    : dtype_(other.dtype_), shape_(other.shape_), bytes_(other.bytes_) {
  announce(other.bytes_, Use::read, site);
}

Tensor& Tensor::operator=(Tensor other) noexcept {
  dtype_ = other.dtype_;
  shape_.swap(other.shape_);
  bytes_.swap(other.bytes_);
  return *this;
}

Tensor::~Tensor() { announce(bytes_, Use::release, {}); }

Scalar Tensor::at(std::size_t index, Site site) const {
  check_index(index, size(), site);
  announce(bytes_, Use::read, site);
  return read(dtype_, bytes_, index);
}

void Tensor::set(std::size_t index, Scalar value, Site site) {
  check_index(index, size(), site);
  announce(bytes_, Use::write, site);
  write(dtype_, bytes_, index, value);
}

Scalar Tensor::item(Site site) const {
  if (size() != 1) throw Error(fmt::format("item() of a tensor of {} elements", size()), site);
  const Scalar value = at(0, site);
  if (dtype_ == DType::boolean) return value.as<bool>();
  if (dtype_ == DType::uint64) return value.as<std::uint64_t>();
  return {is_floating(dtype_) ? kPyFloat : kPyInt, value};
}

void Tensor::scale(Scalar factor, Site site) {
  if (api::category_of(factor.type().dtype) > api::category_of(dtype_)) {
    throw Error(fmt::format("cannot scale a tensor of {} in place by {}", name_of(dtype_),
                            name_of(factor.type())),
                site);
  }
  announce(bytes_, Use::write, site);
  for (std::size_t i = 0; i < size(); ++i)
    write(dtype_, bytes_, i, read(dtype_, bytes_, i) * factor);
}

Tensor Tensor::plus(const Tensor& other, Site site) const {
  if (shape_ != other.shape_ && size() != 1 && other.size() != 1) {
    throw Error(fmt::format("cannot add tensors of shapes [{}] and [{}]", fmt::join(shape_, ", "),
                            fmt::join(other.shape_, ", ")),
                site);
  }
  announce(bytes_, Use::read, site);
  announce(other.bytes_, Use::read, site);
  Shape shape = size() == 1 ? other.shape_ : shape_;
  shape.insert(shape.begin(), std::max(shape_.size(), other.shape_.size()) - shape.size(), 1);
  Tensor sum(std::move(shape), dtype_of_sum(*this, other));
  const auto operand = [&](const Tensor& tensor, std::size_t index) {
    return Scalar(tensor_type(sum.dtype_),
                  read(tensor.dtype_, tensor.bytes_, tensor.size() == 1 ? 0 : index));
  };
  for (std::size_t i = 0; i < sum.size(); ++i) {
    write(sum.dtype_, sum.bytes_, i, operand(*this, i) + operand(other, i));
  }
  return sum;
}

Tensor Tensor::to(DType dtype, Site site) const {
  announce(bytes_, Use::read, site);
  Tensor cast(shape_, dtype);
  for (std::size_t i = 0; i < size(); ++i) write(dtype, cast.bytes_, i, read(dtype_, bytes_, i));
  return cast;
}

Tensor Tensor::reshaped(Shape shape, Site site) const {
  if (elements_in(shape) != size()) {
    throw Error(fmt::format("cannot reshape {} elements to [{}]", size(), fmt::join(shape, ", ")),
                site);
  }
  Tensor copy(*this, site);
  copy.shape_ = std::move(shape);
  return copy;
}

}  // namespace ranksim
