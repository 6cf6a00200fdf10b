#include <algorithm>

#include "ranksim/check.hpp"
#include "ranksim/error.hpp"
#include "sim/model/rank_text.hpp"

namespace ranksim {

RankRange RankRange::only(std::vector<int> counts) {
  if (counts.empty()) throw InputError("the list of rank counts is empty");
  counts = model::sorted(std::move(counts));
  RankRange range(counts.front(), counts.back());
  range.listed_ = std::move(counts);
  return range;
}

bool RankRange::contains(int count) const {
  return listed_.empty() ? count >= fewest && count <= most
                         : std::binary_search(listed_.begin(), listed_.end(), count);
}

std::size_t RankRange::size() const {
  return listed_.empty() ? static_cast<std::size_t>(std::max(most - fewest + 1, 0))
                         : listed_.size();
}

int RankRange::at(std::size_t index) const {
  return listed_.empty() ? fewest + static_cast<int>(index) : listed_.at(index);
}

}  // namespace ranksim
