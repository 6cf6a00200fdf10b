#include "ranksim/batch.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stdexcept>
#include <utility>

#include "ranksim/error.hpp"

namespace ranksim {

Column::Column(std::string column_name, std::initializer_list<Scalar> values)
    : name(std::move(column_name)), numbers(values) {}

Column Column::as(ScalarType type) const {
  Column cast = *this;
  for (Scalar& number : cast.numbers) number = Scalar(type, number);
  return cast;
}

Batch::Batch(std::vector<Column> columns) : columns_(std::move(columns)) {
  for (const Column& column : columns_) {
    if (column.size() != size()) {
      throw InputError(fmt::format("column '{}' has {} rows, but column '{}' has {}", column.name,
                                   column.size(), columns_[0].name, size()));
    }
  }
}

const Column& Batch::find(std::string_view name) const {
  for (const Column& column : columns_) {
    if (column.name == name) return column;
  }
  std::vector<std::string_view> names;
  names.reserve(columns_.size());
  for (const Column& column : columns_) names.emplace_back(column.name);
  throw std::out_of_range(
      fmt::format("the scenario declares no column '{}', only {}", name, fmt::join(names, ", ")));
}

std::span<const Scalar> Batch::scalars(std::string_view name) const {
  const Column& column = find(name);
  if (!column.keys.empty()) {
    throw std::invalid_argument(fmt::format("column '{}' holds keys, not numbers", name));
  }
  return column.numbers;
}

std::span<const std::string> Batch::keys(std::string_view name) const {
  const Column& column = find(name);
  if (!column.numbers.empty()) {
    throw std::invalid_argument(fmt::format("column '{}' holds numbers, not keys", name));
  }
  return column.keys;
}

const Batch& Shard::operator[](std::size_t index) const {
  if (index < size()) return batches_[index];
  throw std::out_of_range(fmt::format("batch {} of a shard that has {}", index, size()));
}

std::size_t Shard::rows() const {
  std::size_t total = 0;
  for (const Batch& batch : batches_) total += batch.size();
  return total;
}

Scalar Shard::find_parameter(std::string_view name) const {
  const auto found = parameters_->find(name);
  if (found != parameters_->end()) return found->second;
  throw std::out_of_range(fmt::format("the scenario declares no parameter '{}'", name));
}

}  // namespace ranksim
