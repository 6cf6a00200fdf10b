#pragma once

#include <string_view>
#include <vector>

#include "sim/model/state.hpp"

namespace ranksim::model {

// The faults that one rank commits alone, and their findings.

inline constexpr SetOf<FindingKind> kFaults{FindingKind::rank_error, FindingKind::invalid_call,
                                            FindingKind::buffer_race, FindingKind::stalled};

constexpr bool is_fault(FindingKind kind) { return kFaults.has(kind); }

[[nodiscard]] Fault invalid_call(const Call& call, std::string_view problem);
[[nodiscard]] Fault invalid_step(std::string_view what, const Site& site);

[[nodiscard]] Fault race_between_calls(const Race& race, const Call& later);
[[nodiscard]] Fault race_with_use(const Race& race, Use use, const Site& site);
[[nodiscard]] Fault race_between_streams(const StreamRace& race, const Site& site);
[[nodiscard]] Fault race_found_late(const Race& race);

// One finding for each kind of fault.
[[nodiscard]] std::vector<Finding> describe_faults(const State& state);

}  // namespace ranksim::model
