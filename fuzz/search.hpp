#pragma once

#include <cstdint>

#include "fuzz/campaign.hpp"
#include "fuzz/tally.hpp"

namespace ranksim::fuzz {

struct Search {
  std::uint64_t failed_at = kNoCase;  // the first case that fails, however many jobs there are
  Probe probe;
  Tally tally;
};

// Runs a campaign's fresh cases, and shows its progress on standard error. Jobs are
// processes and not threads, because ranks may use globals.
[[nodiscard]] Search search(Campaign& campaign);

}  // namespace ranksim::fuzz
