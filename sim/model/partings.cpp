#include "sim/model/partings.hpp"

#include <algorithm>

namespace ranksim::model {
namespace {

constexpr std::size_t kMostPartings = 16;

}  // namespace

bool same_path(const Call& a, const Call& b) {
  const auto is_own = [](const Frame& frame) { return !frame.library; };
  const std::vector<Frame>& left = a.extra().caller.stack;
  const std::vector<Frame>& right = b.extra().caller.stack;
  for (auto i = left.begin(), j = right.begin();; ++i, ++j) {
    i = std::find_if(i, left.end(), is_own);
    j = std::find_if(j, right.end(), is_own);
    if (i == left.end() || j == right.end()) return same_site(a.site, b.site);
    if (i->line != j->line || i->file != j->file) return false;
  }
}

void Partings::add(Meeting calls, std::uint64_t round) {
  if (partings_.size() == kMostPartings) return;
  const Call& first = *calls[0];
  const auto other = std::find_if(calls.begin() + 1, calls.end(),
                                  [&](const Call* call) { return !same_path(*call, first); });
  if (other == calls.end()) return;
  const bool is_known = std::any_of(partings_.begin(), partings_.end(), [&](const Parting& known) {
    return same_path(known.of_first, first) && same_path(known.of_member, **other);
  });
  if (!is_known)
    partings_.push_back({round, static_cast<std::size_t>(other - calls.begin()), first, **other});
}

}  // namespace ranksim::model
