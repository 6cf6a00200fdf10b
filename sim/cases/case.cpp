#include "sim/cases/case.hpp"

namespace ranksim::cases {

std::span<const Batch> Case::shard(int rank) const {
  const auto index = static_cast<std::size_t>(rank);
  const std::size_t begin = index == 0 ? 0 : shard_ends[index - 1];
  return std::span(batches).subspan(begin, shard_ends[index] - begin);
}

Layout Case::layout() const {
  Layout sizes(shard_ends.size());
  for (int rank = 0; rank < ranks(); ++rank) {
    for (const Batch& batch : shard(rank))
      sizes[static_cast<std::size_t>(rank)].push_back(batch.size());
  }
  return sizes;
}

bool Case::has_mixed_types() const {
  const Batch* first = nullptr;
  for (const Batch& batch : batches) {
    if (batch.empty()) continue;
    if (first == nullptr) first = &batch;
    for (std::size_t i = 0; i < batch.columns().size(); ++i) {
      const std::vector<Scalar>& numbers = batch.columns()[i].numbers;
      if (!numbers.empty() && numbers[0].type() != first->columns()[i].numbers[0].type())
        return true;
    }
  }
  return false;
}

Batch rows_of(const Batch& batch, std::size_t begin, std::size_t end) {
  const auto cut = [&](auto& values) {
    if (values.empty()) return;
    values.resize(end);
    values.erase(values.begin(), values.begin() + static_cast<std::ptrdiff_t>(begin));
  };
  std::vector<Column> columns = batch.columns();
  for (Column& column : columns) {
    cut(column.numbers);
    cut(column.keys);
  }
  return Batch(std::move(columns));
}

Batch concatenate(std::span<const Batch> batches) {
  if (batches.empty()) return {};
  std::vector<Column> columns = batches.front().columns();
  for (const Batch& batch : batches.subspan(1)) {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const Column& more = batch.columns()[i];
      columns[i].numbers.insert(columns[i].numbers.end(), more.numbers.begin(), more.numbers.end());
      columns[i].keys.insert(columns[i].keys.end(), more.keys.begin(), more.keys.end());
    }
  }
  return Batch(std::move(columns));
}

}  // namespace ranksim::cases
