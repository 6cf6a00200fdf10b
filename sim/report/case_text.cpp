#include "sim/report/case_text.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "sim/model/rank_text.hpp"

namespace ranksim::report {
namespace {

constexpr std::size_t kMostItems = 6;

// `describe(i)` for the first few of `count`.
template <class Describe>
std::string first_few(std::size_t count, std::string_view separator, Describe describe) {
  std::string text;
  for (std::size_t i = 0; i < std::min(count, kMostItems); ++i)
    text.append(i == 0 ? "" : separator).append(describe(i));
  return count > kMostItems ? fmt::format("{}{}and {} more", text, separator, count - kMostItems)
                            : text;
}

std::string describe_column(const Column& column) {
  if (!column.keys.empty()) {
    return first_few(column.size(), ", ",
                     [&](std::size_t i) { return fmt::format("\"{}\"", column.keys[i]); });
  }
  const ScalarType type = column.numbers.front().type();
  return (type.origin == ScalarType::Origin::python ? "" : name_of(type) + " ") +
         first_few(column.size(), ", ",
                   [&](std::size_t i) { return to_string(column.numbers[i]); });
}

std::string describe_batch(const Batch& batch) {
  if (batch.empty()) return "an empty batch";
  const std::vector<Column>& columns = batch.columns();
  return fmt::format("[{}]", first_few(columns.size(), "; ", [&](std::size_t i) {
                       return (columns.size() == 1 ? "" : columns[i].name + ": ") +
                              describe_column(columns[i]);
                     }));
}

std::string describe_shards(const cases::Case& input) {
  std::vector<std::pair<std::vector<int>, std::string>> alike;  // neighbours with the same data
  for (int rank = 0; rank < input.ranks(); ++rank) {
    const std::span<const Batch> shard = input.shard(rank);
    std::string text =
        shard.empty() ? "no batches" : first_few(shard.size(), " + ", [&](std::size_t i) {
          return describe_batch(shard[i]);
        });
    if (alike.empty() || alike.back().second != text)
      alike.emplace_back(std::vector<int>(), std::move(text));
    alike.back().first.push_back(rank);
  }
  return first_few(alike.size(), ", ", [&](std::size_t i) {
    const auto& [ranks, text] = alike[i];
    return fmt::format("{} {} {}", model::name_ranks(ranks), ranks.size() == 1 ? "has" : "have",
                       text);
  });
}

}  // namespace

std::string describe_case(const detail::ScenarioSpec& spec, const cases::Case& input) {
  std::string text = model::count_of(static_cast<std::size_t>(input.ranks()), "rank");
  if (spec.shards_itself) {
    const Batch dataset = cases::concatenate(input.batches);
    text += "; the dataset is " + (dataset.empty() ? "empty" : describe_batch(dataset));
  } else if (!spec.columns.empty()) {
    text += "; " + describe_shards(input);
  }
  for (const auto& [name, value] : input.parameters)
    text += fmt::format("; {}={}", name, to_string(value));
  if (input.sum_order != 0) {
    text += fmt::format("; sums start at rank {}",
                        input.sum_order % static_cast<std::uint64_t>(input.ranks()));
  }
  return text;
}

}  // namespace ranksim::report
