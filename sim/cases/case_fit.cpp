#include <fmt/format.h>

#include <algorithm>

#include "ranksim/error.hpp"
#include "sim/api/declaration.hpp"
#include "sim/cases/case_file.hpp"
#include "sim/os/spelling.hpp"

namespace ranksim::cases {
namespace {

// A bare list such as ["nan"] was read as keys, since only the scenario knows better.
void take_keys_as_numbers(Column& column) {
  for (const std::string& key : column.keys) {
    const auto number = os::parse_number<double>(key);
    if (!number)
      throw InputError(fmt::format("column '{}' holds numbers, not \"{}\"", column.name, key));
    column.numbers.emplace_back(*number);
  }
  column.keys.clear();
}

Batch fit_batch(const Batch& batch, const detail::ScenarioSpec& spec) {
  for (const Column& column : batch.columns()) {
    const auto declared = [&](const auto& entry) { return entry.first == column.name; };
    if (std::none_of(spec.columns.begin(), spec.columns.end(), declared)) {
      throw InputError(fmt::format("scenario '{}' has no column '{}'", spec.name, column.name));
    }
  }
  std::vector<Column> columns;
  for (const auto& entry : spec.columns) {
    Column& column = columns.emplace_back();
    column.name = entry.first;
    const auto given = std::find_if(batch.columns().begin(), batch.columns().end(),
                                    [&](const Column& each) { return each.name == column.name; });
    if (given != batch.columns().end()) column = *given;
    if (column.size() != batch.size())
      throw InputError(fmt::format("column '{}' is missing", column.name));
    if (entry.second.spec().kind != detail::ValueSpec::Kind::keys) {
      take_keys_as_numbers(column);
    } else if (!column.numbers.empty()) {
      throw InputError(fmt::format("column '{}' holds keys, not numbers", column.name));
    }
  }
  return Batch(std::move(columns));
}

}  // namespace

Case fit_case(const CaseFile& file, const detail::ScenarioSpec& spec) {
  api::check_declaration(spec);
  Case input = file.input;
  std::string field = "parameters";
  try {
    input.parameters = api::resolve_parameters(spec, input.parameters);
    std::size_t next = 0;
    for (int rank = 0; rank < input.ranks(); ++rank) {
      for (std::size_t i = 0; i < input.shard(rank).size(); ++i, ++next) {
        field = fmt::format("shards[{}][{}]", rank, i);
        input.batches[next] = fit_batch(input.batches[next], spec);
      }
    }
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}: {}", file.path, field, error.what()));
  }
  return input;
}

}  // namespace ranksim::cases
