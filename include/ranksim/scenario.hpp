#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "ranksim/batch.hpp"
#include "ranksim/comm.hpp"
#include "ranksim/result.hpp"
#include "ranksim/values.hpp"

namespace ranksim {

// Who must hold the result that is compared with a one-rank run. The root is rank 0.
enum class ResultOn : std::uint8_t { all, root, none };

namespace detail {

using ScenarioBody = std::function<Result(Comm&, const Shard&)>;

struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

struct ScenarioSpec {
  std::string name;
  std::string summary;
  Site site;
  ScenarioBody body;
  ScenarioBody fixed_body;
  bool is_fixed_twin = false;
  bool shards_itself = false;
  bool returns_void = false;
  ResultOn result_on = ResultOn::all;
  std::optional<Tolerance> tolerance;
  std::vector<std::pair<std::string, Values>> columns;
  Parameters parameters;
  std::vector<std::pair<std::string, Values>> drawn_parameters;
  std::string example_shards;
  std::vector<Column> example_rows;
};

}  // namespace detail

// Code that runs on every rank, and the data that it accepts. Each method below returns a changed
// copy, so calls chain.
class [[nodiscard]] Scenario {
 public:
  // `body` is called as `body(Comm&, const Shard&)`. It returns nothing, or what Result takes.
  template <class Body>
  Scenario(std::string name, Body body, Site site = Site::here()) {
    spec_.name = std::move(name);
    spec_.site = site;
    spec_.returns_void = std::is_void_v<std::invoke_result_t<Body&, Comm&, const Shard&>>;
    spec_.body = wrap(std::move(body));
  }

  // One line for `list`.
  Scenario summary(std::string text) const;

  Scenario column(std::string name, Values values) const;

  // A setting and its default, which also gives its type.
  Scenario parameter(const std::string& name, Scalar value) const;

  // The same, and a search draws it anew for each case, as the type of its default.
  Scenario parameter(const std::string& name, Scalar value, const Values& searched) const;

  // The default is `all`. With `none` there is no one-rank run.
  Scenario result_on(ResultOn holders) const;

  // Floats may differ from the one-rank run by `absolute + relative * |expected|`. The default
  // is the rounding that is measured on the case.
  Scenario tolerance(double relative, double absolute = 0) const;

  // Every rank gets the whole dataset, as a single batch, and picks its own rows.
  Scenario shards_itself() const;

  // What `run` uses unless told otherwise: batch sizes as `--shards` spells them, filled from
  // `rows` in turn.
  Scenario example(std::string shards, std::vector<Column> rows = {}) const;

  // The corrected body, which `--fixed` runs.
  template <class Body>
  Scenario fixed_by(Body body) const {
    Scenario changed = *this;
    changed.spec_.fixed_body = wrap(std::move(body));
    return changed;
  }

  // This scenario with the corrected body. Throws InputError if it has none.
  Scenario fixed_twin() const;

  [[nodiscard]] const std::string& name() const { return spec_.name; }

 private:
  friend struct detail::Access;

  template <class Body>
  static detail::ScenarioBody wrap(Body body) {
    return [body = std::move(body)](Comm& comm, const Shard& shard) {
      return detail::invoke_for_result(body, comm, shard);
    };
  }

  detail::ScenarioSpec spec_;
};

namespace detail {

bool register_scenario(const Scenario& scenario);

}  // namespace detail
}  // namespace ranksim

#define RANKSIM_DETAIL_JOIN(a, b) a##b
#define RANKSIM_DETAIL_NAME(counter) RANKSIM_DETAIL_JOIN(kRanksimRegistered, counter)

// At namespace scope: makes a scenario known to `ranksim::main`.
#define RANKSIM_REGISTER(...)                                           \
  [[maybe_unused]] static const bool RANKSIM_DETAIL_NAME(__COUNTER__) = \
      ::ranksim::detail::register_scenario(__VA_ARGS__)
