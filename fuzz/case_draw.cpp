#include "fuzz/case_draw.hpp"

#include "sim/scenario/declaration.hpp"

namespace ranksim::fuzz {
namespace {

constexpr std::uint64_t kMostSeed = 0xffff;
constexpr std::size_t kUsualRows = 4;
constexpr std::size_t kUsualBatches = 16;

}  // namespace

CaseDraw::CaseDraw(const detail::ScenarioSpec& spec, RankRange ranks, const Parameters& held)
    : spec_(spec), limits_{ranks, spec.columns.empty() ? 0 : SIZE_MAX} {
  scenario::check_declaration(spec);
  parameters_ = scenario::resolve_parameters(spec, held);
  for (const auto& [name, values] : spec.drawn_parameters) {
    if (!held.contains(name)) drawn_parameters_.emplace_back(name, values.spec());
  }
  for (const auto& column : spec.columns) columns_.emplace_back(column.second.spec());
}

scenario::Case CaseDraw::draw(Tape& tape) {
  tape_ = &tape;
  Rng& rng = tape.rng();
  case_ = {};
  case_.batches.reserve(kUsualBatches);
  case_.shard_ends.reserve(kUsualBatches);
  case_.seed = tape.choose(kMostSeed, rng.below(kMostSeed + 1));
  const auto most_ranks = static_cast<std::uint64_t>(limits_.ranks.most);
  case_.sum_order = tape.choose(most_ranks - 1, rng.below(most_ranks));
  case_.parameters = parameters_;
  for (auto& [name, draw] : drawn_parameters_) {
    Column value;
    draw.begin_case(rng);
    draw.begin_batch(tape);
    draw.add_value(tape, value);
    case_.parameters[name] = value.numbers.front();
  }
  for (ColumnDraw& column : columns_) column.begin_case(rng);
  draw_layout(tape, limits_, *this);
  return std::move(case_);
}

void CaseDraw::begin_rank() {
  for (ColumnDraw& column : columns_) column.begin_rank(tape_->rng());
}

void CaseDraw::begin_batch() {
  batch_.assign(columns_.size(), {});
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    batch_[i].name = spec_.columns[i].first;
    batch_[i].numbers.reserve(kUsualRows);
    columns_[i].begin_batch(*tape_);
  }
}

void CaseDraw::add_row() {
  for (std::size_t i = 0; i < columns_.size(); ++i) columns_[i].add_value(*tape_, batch_[i]);
}

void CaseDraw::end_batch() { case_.batches.emplace_back(std::move(batch_)); }

void CaseDraw::end_rank() { case_.shard_ends.push_back(case_.batches.size()); }

}  // namespace ranksim::fuzz
