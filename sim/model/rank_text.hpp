#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ranksim::model {

// Ascending, without repeats.
[[nodiscard]] std::vector<int> sorted(std::vector<int> ranks);

// The rest take ranks in ascending order.

// "0,2-4095"
[[nodiscard]] std::string format_ranks(std::span<const int> ranks);

// The same, cut to a few dozen characters: "0,2,4,6,...,4094 (2048 ranks)".
[[nodiscard]] std::string brief_ranks(std::span<const int> ranks);

// "rank 3", or "ranks 0,2-4095" in brief.
[[nodiscard]] std::string name_ranks(std::span<const int> ranks);

// "1 row", "3 rows", "2 batches".
[[nodiscard]] std::string count_of(std::size_t count, std::string_view noun);

}  // namespace ranksim::model
