#pragma once

#include "fuzz/campaign.hpp"

namespace ranksim::fuzz {

// Runs a failure again, shrinks it, saves it and publishes it. If it does not come out the same
// twice, the finding is `nondeterminism`.
int conclude(Campaign& campaign, const Lead& lead, const Publish& publish);

}  // namespace ranksim::fuzz
