// Collectives that only some members group with the one before.

#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "sim/model/checks/check.hpp"
#include "sim/model/diagnosis/sides.hpp"

namespace ranksim::model {
namespace {

class UnevenGrouping final : public Check {
 public:
  void watch(const State& state, const Group& group, Meeting calls, Warnings& warnings) override {
    const auto is_grouped = [](const Operation* seat) { return seat->follows_in_group; };
    if (std::ranges::all_of(group.seats, is_grouped) ||
        std::ranges::none_of(group.seats, is_grouped))
      return;
    warnings.add(FindingKind::order_mismatch, calls[0]->site, group, [&]() -> Finding {
      SideTable sides(state);
      for (const Operation* seat : group.seats)
        sides.add(seat->rank, seat->call,
                  is_grouped(seat) ? "grouped with the call before" : "not grouped with it");
      return {
          .kind = FindingKind::order_mismatch,
          .message = fmt::format("only some ranks group {} with the call before it",
                                 name_meeting(group, *calls[0])),
          .sides = sides.take(),
          .notes = {
              "NCCL sorts grouped collectives by size and tunes them together, so this can hang.",
              "Start and end the group at the same calls on every rank."}};
    });
  }

  [[nodiscard]] bool watches_plain_meetings() const override { return false; }
};

}  // namespace

std::unique_ptr<Check> check_uneven_grouping() { return std::make_unique<UnevenGrouping>(); }

}  // namespace ranksim::model
