#include "fuzz/row_search.hpp"
#include "python/module/module.hpp"
#include "sim/model/elements.hpp"
#include "sim/process/host.hpp"
#include "sim/scenario/backend.hpp"
#include "sim/scenario/judgement.hpp"

namespace ranksim::python {
namespace {

// A path, and the dtype, shape and bytes of the array there. Floats come as float64, with the
// dtype that they had; the rest come as int64.
using PyResult =
    std::vector<std::tuple<std::string, std::string_view, std::vector<std::size_t>, nb::bytes>>;

// What was run, each rank's result, whether random numbers were drawn, and the epsilon of the data.
using PyTrial = std::tuple<const process::Trial*, std::vector<PyResult>, bool, double>;

using PyBatch = std::tuple<std::vector<std::size_t>, std::uint64_t, bool>;
using PyCase =
    std::tuple<std::vector<std::vector<PyBatch>>, std::uint64_t, std::uint64_t, std::uint64_t>;

std::string subscripts_of(std::size_t index, const std::vector<std::size_t>& shape) {
  std::string text;
  for (auto extent = shape.rbegin(); extent != shape.rend(); index /= *extent++)
    text.insert(0, std::string(1, '[').append(std::to_string(index % *extent)).append("]"));
  return text;
}

Result result_from(const PyResult& arrays) {
  Result result;
  for (const auto& [path, name, shape, bytes] : arrays) {
    const DType dtype = named(name, DType::boolean);
    const auto* const data = static_cast<const std::byte*>(bytes.data());
    for (std::size_t i = 0; i < bytes.size() / sizeof(double); ++i) {
      const Scalar value = is_floating(dtype) ? Scalar(model::load<double>(data, i))
                                              : Scalar(model::load<std::int64_t>(data, i));
      detail::Access::entries(result).push_back(
          {path + subscripts_of(i, shape), Scalar(tensor_type(dtype), value)});
    }
  }
  return result;
}

// Stands for an object with the methods of ranksim._check.trials.Trials.
class PythonTrials final : public scenario::Trials {
 public:
  explicit PythonTrials(nb::handle trials) : trials_(trials) {}

  scenario::Trial run_ranks(std::uint64_t rng_seed) override {
    const nb::object answer = trials_.attr("run_ranks")(rng_seed);
    const auto trial = nb::cast<PyTrial>(answer);
    if (last_calls_.empty()) last_calls_ = std::get<0>(trial)->last_calls;
    return trial_from(trial);
  }

  scenario::Trial run_reference(std::span<const std::size_t> order,
                                const scenario::Plan& plan) override {
    nb::object jitter = nb::none();
    if (plan.jitter)
      jitter = nb::make_tuple(plan.jitter->seed, plan.jitter->rows, plan.jitter->ranks);
    const nb::object answer = trials_.attr("run_reference")(std::vector(order.begin(), order.end()),
                                                            plan.rng_seed, jitter);
    return trial_from(nb::cast<PyTrial>(answer));
  }

  [[nodiscard]] std::vector<std::vector<std::size_t>> layout() const override {
    return nb::cast<std::vector<std::vector<std::size_t>>>(trials_.attr("layout")());
  }

  [[nodiscard]] std::vector<Frame> last_place(const scenario::Trial& /*trial*/,
                                              std::size_t rank) const override {
    std::vector<Frame> stack = rank < last_calls_.size() ? last_calls_[rank] : std::vector<Frame>();
    return stack.empty() ? stack_from(nb::cast<PyStack>(trials_.attr("place"))) : stack;
  }

  [[nodiscard]] std::string text_of(Scalar value) const override {
    if (value.type().dtype != DType::int64) return to_string(value);
    return nb::cast<std::string>(trials_.attr("text_of")(value.as<std::int64_t>()));
  }

 private:
  static scenario::Trial trial_from(const PyTrial& given) {
    const auto& [ran, results, used_rng, epsilon] = given;
    scenario::Trial trial{ran->outcome, {}, std::max(ran->coarsest_epsilon, epsilon), used_rng};
    for (const PyResult& result : results) trial.outcome.results.push_back(result_from(result));
    return trial;
  }

  nb::handle trials_;
  std::vector<process::Stack> last_calls_;
};

scenario::Standard standard_for(std::string_view result_on,
                                std::optional<std::pair<double, double>> tolerance,
                                std::uint64_t seed, bool strict, double largest_float) {
  // The jitter moves the data as well as the sums, and so samples the rounding without exceeding
  // it.
  constexpr double kJitterMargin = 3;
  scenario::Standard standard{result_on == "all"    ? ResultOn::all
                              : result_on == "root" ? ResultOn::root
                                                    : ResultOn::none,
                              {},
                              seed,
                              strict,
                              kJitterMargin,
                              largest_float,
                              "give result=\"none\"",
                              "give rtol and atol",
                              "give result=\"root\""};
  if (tolerance) standard.tolerance = {tolerance->first, tolerance->second};
  return standard;
}

std::vector<PyCase> to_python(const std::vector<fuzz::RowCase>& inputs) {
  std::vector<PyCase> cases;
  for (const fuzz::RowCase& input : inputs) {
    std::vector<std::vector<PyBatch>> shards;
    for (const auto& batches : input.shards) {
      auto& shard = shards.emplace_back();
      for (const fuzz::RowBatch& batch : batches)
        shard.emplace_back(batch.rows, batch.presentation, batch.second_round);
    }
    cases.emplace_back(std::move(shards), input.life_cycle, input.seed, input.sum_order);
  }
  return cases;
}

std::pair<Outcome, std::vector<PyCase>> search(std::pair<int, int> ranks, std::size_t rows,
                                               std::uint64_t presentations,
                                               std::uint64_t life_cycles, std::uint64_t seed,
                                               std::uint64_t cases, const nb::callable& judge) {
  fuzz::RowSearch found =
      fuzz::search_rows({{ranks.first, ranks.second}, rows, presentations, life_cycles}, seed,
                        cases, [&](const std::vector<fuzz::RowCase>& inputs) {
                          return nb::cast<std::vector<Outcome>>(judge(to_python(inputs)));
                        });
  return {std::move(found.outcome), to_python(found.failures)};
}

}  // namespace

void bind_search(nb::module_& module) {
  const nb::class_<scenario::Standard> standard(module, "Standard");
  module.def("standard", &standard_for, "result_on"_a, "tolerance"_a.none(), "seed"_a, "strict"_a,
             "largest_float"_a);
  module.def("judge", [](nb::handle given, const scenario::Standard& standard) {
    PythonTrials trials(given);
    Outcome outcome = scenario::judge(trials, standard);
    outcome.results.clear();
    return outcome;
  });
  module.def("judge_results",
             [](nb::handle given, const scenario::Standard& standard,
                const std::vector<PyResult>& flat) -> std::optional<std::string> {
               PythonTrials trials(given);
               std::vector<Result> results(flat.size());
               std::transform(flat.begin(), flat.end(), results.begin(), result_from);
               const std::optional<Finding> finding =
                   scenario::judge(trials, standard, std::move(results));
               if (!finding) return {};
               return finding->message;
             });
  module.def("search_rows", &search);
}

}  // namespace ranksim::python
