#include "sim/scenario/evaluate.hpp"

#include <algorithm>
#include <cmath>

#include "sim/model/sides.hpp"
#include "sim/scenario/judgement.hpp"

namespace ranksim::scenario {
namespace {

// One batch, which has the declared columns even when there are no rows.
std::vector<Batch> whole_dataset(const detail::ScenarioSpec& spec, std::span<const Batch> batches) {
  if (!batches.empty()) return {concatenate(batches)};
  std::vector<Column> columns(spec.columns.size());
  for (std::size_t i = 0; i < columns.size(); ++i) columns[i].name = spec.columns[i].first;
  return {Batch(std::move(columns))};
}

double largest_float_in(const Case& input) {
  double largest = 0;
  for (const Batch& batch : input.batches) {
    for (const Column& column : batch.columns()) {
      for (const Scalar number : column.numbers) {
        if (is_floating(number.type().dtype) && std::isfinite(number.as<double>()))
          largest = std::max(largest, std::abs(number.as<double>()));
      }
    }
  }
  return largest;
}

class ScenarioTrials final : public Trials {
 public:
  ScenarioTrials(const detail::ScenarioSpec& spec, const Case& input, const Settings& settings,
                 Host host)
      : spec_(spec), input_(input), settings_(settings), host_(host) {}

  [[nodiscard]] Standard standard() const {
    return {.result_on = spec_.result_on,
            .tolerance = spec_.tolerance,
            .seed = input_.seed,
            .strict = settings_.strict,
            .largest_float = largest_float_in(input_),
            .how_to_skip_comparison = "give it result_on(ResultOn::none)",
            .how_to_set_tolerance = "set the scenario's tolerance()",
            .how_to_compare_root = "give it result_on(ResultOn::root)"};
  }

  Trial run_ranks(std::uint64_t rng_seed) override {
    const Plan plan{input_.ranks(), input_.seed, rng_seed, input_.sum_order};
    return host_(plan, settings_, body_for(spec_, input_));
  }

  Trial run_reference(std::span<const std::size_t> order, const Plan& plan) override {
    std::vector<Batch> own;
    for (const std::size_t index : order) own.push_back(input_.batches[index]);
    if (spec_.shards_itself) own = whole_dataset(spec_, order.empty() ? input_.batches : own);
    const Shard shard(own.empty() ? input_.batches : own, input_.parameters);
    return host_(plan, settings_, [this, &shard](Comm& comm) { return spec_.body(comm, shard); });
  }

  [[nodiscard]] std::vector<std::vector<std::size_t>> layout() const override {
    return input_.layout();
  }

  [[nodiscard]] std::vector<Frame> last_place(const Trial& trial, std::size_t rank) const override {
    const bool called = rank < trial.last_calls.size() && trial.last_calls[rank].line != 0;
    return {model::frame_of(called ? trial.last_calls[rank] : spec_.site)};
  }

 private:
  const detail::ScenarioSpec& spec_;
  const Case& input_;
  const Settings& settings_;
  Host host_;
};

}  // namespace

Outcome evaluate(const detail::ScenarioSpec& spec, const Case& input, const Settings& settings,
                 Host host) {
  ScenarioTrials trials(spec, input, settings, host);
  return judge(trials, trials.standard());
}

std::optional<Finding> judge_results(const detail::ScenarioSpec& spec, const Case& input,
                                     const Settings& settings, Host host,
                                     std::vector<Result> results) {
  ScenarioTrials trials(spec, input, settings, host);
  return judge(trials, trials.standard(), std::move(results));
}

detail::RankBody body_for(const detail::ScenarioSpec& spec, const Case& input) {
  if (spec.shards_itself) {
    return [&spec, &input, whole = whole_dataset(spec, input.batches)](Comm& comm) {
      return spec.body(comm, Shard(whole, input.parameters));
    };
  }
  return [&spec, &input](Comm& comm) {
    return spec.body(comm, Shard(input.shard(comm.rank()), input.parameters));
  };
}

void describe_run(Outcome& outcome, const detail::ScenarioSpec& spec, const Case& input,
                  const Settings& settings) {
  outcome.scenario = spec.name;
  outcome.fixed_twin = spec.is_fixed_twin;
  outcome.rules = settings.rules;
  outcome.seed = input.seed;
  outcome.ranks = input.ranks();
  outcome.shards = input.layout();
}

}  // namespace ranksim::scenario
