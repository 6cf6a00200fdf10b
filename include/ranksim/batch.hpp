#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ranksim/scalar.hpp"

namespace ranksim {

// Named values, one for each row: numbers or keys.
struct Column {
  Column() = default;
  Column(std::string column_name, std::initializer_list<Scalar> values);

  // A template, so that {0, 0} is never taken for null pointers.
  template <std::same_as<const char*> Key>
  Column(std::string column_name, std::initializer_list<Key> values)
      : name(std::move(column_name)), keys(values.begin(), values.end()) {}

  // The same numbers as another type: `Column("hit", {1, 0}).as(numpy_type(DType::boolean))`.
  [[nodiscard]] Column as(ScalarType type) const;

  [[nodiscard]] std::size_t size() const { return numbers.size() + keys.size(); }

  std::string name;
  std::vector<Scalar> numbers;
  std::vector<std::string> keys;
};

// Rows that reach a rank together.
class Batch {
 public:
  Batch() = default;

  // Throws InputError if the columns differ in length.
  explicit Batch(std::vector<Column> columns);
  Batch(std::initializer_list<Column> columns) : Batch(std::vector(columns)) {}

  // The number of rows.
  [[nodiscard]] std::size_t size() const { return columns_.empty() ? 0 : columns_[0].size(); }
  [[nodiscard]] bool empty() const { return size() == 0; }

  // A column's numbers, each with the Python, NumPy or tensor type that it arrived as.
  [[nodiscard]] std::span<const Scalar> scalars(std::string_view name) const;

  // A column's numbers, cast to T.
  template <Element T>
  [[nodiscard]] std::vector<T> column(std::string_view name) const {
    const std::span<const Scalar> numbers = scalars(name);
    std::vector<T> values;
    values.reserve(numbers.size());
    for (const Scalar& number : numbers) values.push_back(number.as<T>());
    return values;
  }

  [[nodiscard]] std::span<const std::string> keys(std::string_view name) const;

  [[nodiscard]] const std::vector<Column>& columns() const { return columns_; }

 private:
  [[nodiscard]] const Column& find(std::string_view name) const;

  std::vector<Column> columns_;
};

// A scenario's settings by name, as `--set` changes them.
using Parameters = std::map<std::string, Scalar, std::less<>>;

// One rank's batches, and the parameters. A view: it is valid until its rank returns.
class Shard {
 public:
  Shard(std::span<const Batch> batches, const Parameters& parameters)
      : batches_(batches), parameters_(&parameters) {}

  [[nodiscard]] auto begin() const { return batches_.begin(); }
  [[nodiscard]] auto end() const { return batches_.end(); }
  [[nodiscard]] const Batch& operator[](std::size_t index) const;

  // The number of batches.
  [[nodiscard]] std::size_t size() const { return batches_.size(); }
  [[nodiscard]] bool empty() const { return batches_.empty(); }

  [[nodiscard]] std::size_t rows() const;

  template <Element T>
  [[nodiscard]] T parameter(std::string_view name) const {
    return find_parameter(name).as<T>();
  }

 private:
  [[nodiscard]] Scalar find_parameter(std::string_view name) const;

  std::span<const Batch> batches_;
  const Parameters* parameters_;
};

}  // namespace ranksim
