#include "sim/model/rank_text.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace ranksim::model {

std::vector<int> sorted(std::vector<int> ranks) {
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  return ranks;
}

std::string format_ranks(std::span<const int> ranks) {
  std::string text;
  for (std::size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    if (first != 0) text += ',';
    text += std::to_string(ranks[first]);
    if (last != first) text += fmt::format("-{}", ranks[last]);
  }
  return text;
}

std::string brief_ranks(std::span<const int> ranks) {
  constexpr std::size_t kLongest = 24;
  constexpr std::size_t kKeptAtFront = 10;
  std::string text = format_ranks(ranks);
  if (text.size() <= kLongest) return text;
  const std::size_t front_end = std::max(text.rfind(',', kKeptAtFront) + 1, text.find(',') + 1);
  if (front_end > text.rfind(',')) return text;
  return fmt::format("{}...{} ({} ranks)", text.substr(0, front_end), text.substr(text.rfind(',')),
                     ranks.size());
}

std::string name_ranks(std::span<const int> ranks) {
  return (ranks.size() == 1 ? "rank " : "ranks ") + brief_ranks(ranks);
}

std::string count_of(std::size_t count, std::string_view noun) {
  const char* plural = noun.ends_with("ch") ? "es" : "s";
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : plural);
}

}  // namespace ranksim::model
