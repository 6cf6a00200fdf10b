#include "sim/cases/example.hpp"

#include <fmt/format.h>

#include "ranksim/error.hpp"
#include "sim/api/declaration.hpp"
#include "sim/api/grid.hpp"
#include "sim/api/tape.hpp"
#include "sim/model/rank_text.hpp"
#include "sim/options/limits.hpp"
#include "sim/os/spelling.hpp"

namespace ranksim::cases {
namespace {

// For a scenario without an example: uneven, and with a rank that gets nothing.
constexpr std::string_view kDefaultLayout = "2+1,3,,1";

// Hands out the rows of a case, one batch after another.
class RowSource {
 public:
  RowSource(const detail::ScenarioSpec& spec, std::uint64_t seed) : spec_(spec), rng_(seed) {
    for (const auto& column : spec.columns) grids_.emplace_back(column.second.spec());
  }

  Batch take(std::size_t rows) {
    std::vector<Column> columns(spec_.columns.size());
    for (std::size_t i = 0; i < columns.size(); ++i) {
      columns[i].name = spec_.columns[i].first;
      for (std::size_t row = taken_; row < taken_ + rows; ++row) append(columns[i], i, row);
    }
    taken_ += rows;
    return Batch(std::move(columns));
  }

 private:
  void append(Column& column, std::size_t index, std::size_t row) {
    const detail::ValueSpec& values = spec_.columns[index].second.spec();
    const bool keys = values.kind == detail::ValueSpec::Kind::keys;
    if (!example_.empty()) {
      if (keys) return column.keys.push_back(example_.keys(column.name)[row % example_.size()]);
      return column.numbers.push_back(example_.scalars(column.name)[row % example_.size()]);
    }
    if (values.kind == detail::ValueSpec::Kind::drawn) {
      tape_.start_fresh(rng_.next());
      Choices choices(tape_);
      column.numbers.emplace_back(values.types.front(), values.draw(choices));
      return;
    }
    const std::uint64_t drawn = api::any_index(rng_, grids_[index].last_index());
    if (keys) return column.keys.push_back(values.keys[drawn]);
    column.numbers.emplace_back(values.types.front(), grids_[index].at(drawn));
  }

  const detail::ScenarioSpec& spec_;
  Batch example_ = Batch(spec_.example_rows);
  Rng rng_;
  detail::Tape tape_;
  std::vector<api::Grid> grids_;
  std::size_t taken_ = 0;
};

void check_size(const Layout& layout, std::size_t ranks, std::size_t columns) {
  constexpr double kBytesPerCell = 64;
  double rows = 0;
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    for (const std::size_t size : layout[rank % layout.size()]) rows += static_cast<double>(size);
  }
  options::check_memory(rows * static_cast<double>(columns) * kBytesPerCell, rows, "rows");
}

}  // namespace

Layout parse_layout(std::string_view text) {
  Layout layout;
  for (const std::string_view field : os::split(text, ',')) {
    std::vector<std::size_t>& sizes = layout.emplace_back();
    if (field.empty()) continue;
    for (const std::string_view word : os::split(field, '+')) {
      const auto size = os::parse_number<std::size_t>(word);
      sizes.push_back(size.value_or(0));
      if (!size) {
        throw InputError(fmt::format(
            "the shard of rank {} is '{}'; expected batch sizes joined by +, as in 2+3,,0",
            layout.size() - 1, field));
      }
    }
  }
  return layout;
}

Case example_case(const detail::ScenarioSpec& spec, const RunOptions& options) {
  api::check_declaration(spec);
  if (options.shards && spec.columns.empty() &&
      options.shards->find_first_not_of(", ") != std::string::npos) {
    throw InputError(
        fmt::format("scenario '{}' declares no columns, so it has no rows to shard", spec.name));
  }
  const std::string_view example =
      spec.example_shards.empty() ? kDefaultLayout : spec.example_shards;
  const Layout layout = parse_layout(options.shards ? *options.shards : example);
  const auto fields = static_cast<std::int64_t>(layout.size());
  const std::int64_t ranks = options.ranks ? *options.ranks : fields;
  options::check_rank_count(ranks);
  if (options.shards && ranks != fields) {
    throw InputError(fmt::format("the shards are for {}, not {}",
                                 model::count_of(layout.size(), "rank"), ranks));
  }
  check_size(layout, static_cast<std::size_t>(ranks), spec.columns.size());

  Case made;
  made.parameters = api::resolve_parameters(spec, options.parameters);
  made.seed = options.seed;
  RowSource rows(spec, options.seed);
  for (std::size_t rank = 0; rank < static_cast<std::size_t>(ranks); ++rank) {
    if (!spec.columns.empty()) {
      for (const std::size_t size : layout[rank % layout.size()])
        made.batches.push_back(rows.take(size));
    }
    made.shard_ends.push_back(made.batches.size());
  }
  return made;
}

}  // namespace ranksim::cases
