#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "sim/compare/transcript.hpp"

// Finds what stands in one run for something in another.
namespace ranksim::compare {

// The entry with this path, or else the one that alone shares most of its inner lines.
template <class Value>
const Value* at_like_path(const std::map<Path, Value>& all, const Path& path) {
  if (const auto same = all.find(path); same != all.end()) return &same->second;
  const Value* best = nullptr;
  std::ptrdiff_t most = 0;
  for (const auto& [other, value] : all) {
    const std::ptrdiff_t shared = std::ranges::mismatch(path, other).in1 - path.begin();
    if (shared >= most) best = shared > most ? &value : nullptr;
    most = std::max(most, shared);
  }
  return best;
}

// One side of a pair may be null.
template <class Item>
using Pairs = std::vector<std::pair<const Item*, const Item*>>;

// The n-th item of a label goes with the other side's n-th.
template <class Item, class LabelOf>
Pairs<Item> pair_by_label(const std::vector<Item>& ours, const std::vector<Item>& theirs,
                          LabelOf label_of) {
  std::multimap<std::string, const Item*> waiting;
  for (const Item& item : theirs) waiting.emplace(label_of(item), &item);
  Pairs<Item> pairs;
  for (const Item& item : ours) {
    const std::string label = label_of(item);
    const auto first = waiting.lower_bound(label);
    const bool has_one = first != waiting.end() && first->first == label;
    pairs.emplace_back(&item, has_one ? first->second : nullptr);
    if (has_one) waiting.erase(first);
  }
  for (const auto& [label, item] : waiting) pairs.emplace_back(nullptr, item);
  return pairs;
}

// The same, but sides of one length whose words differ are paired in their order.
template <class Item, class LabelOf>
Pairs<Item> pair_up(const std::vector<Item>& ours, const std::vector<Item>& theirs,
                    LabelOf label_of) {
  Pairs<Item> pairs = pair_by_label(ours, theirs, label_of);
  if (ours.size() != theirs.size() || pairs.size() == ours.size()) return pairs;
  pairs.resize(ours.size());
  for (std::size_t i = 0; i < pairs.size(); ++i) pairs[i].second = &theirs[i];
  return pairs;
}

[[nodiscard]] inline std::string label_of_line(const Line& line) { return line.numbers[0].label; }
[[nodiscard]] inline std::string label_of_number(const Number& number) { return number.label; }

}  // namespace ranksim::compare
