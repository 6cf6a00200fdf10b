#include "sim/cases/feed.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "ranksim/rng.hpp"

namespace ranksim::cases {

Feeds::Feeds(const Layout& layout) {
  for (const std::vector<std::size_t>& sizes : layout) {
    const std::size_t first = rows();
    for (std::size_t step = 0; step < sizes.size(); ++step) {
      batches_.push_back({rows(), rows() + sizes[step]});
      steps_.push_back(step);
    }
    shards_.push_back({first, rows()});
  }
}

std::size_t Feeds::empty_batches() const {
  return static_cast<std::size_t>(std::count_if(batches_.begin(), batches_.end(),
                                                [](RowSpan batch) { return batch.size() == 0; }));
}

Feed Feeds::of(std::span<const RowSpan> spans) const {
  Feed feed;
  for (const RowSpan span : spans) {
    for (std::size_t index = 0; index < batches_.size(); ++index) {
      const RowSpan batch = batches_[index];
      const std::size_t begin = std::max(span.begin, batch.begin);
      const std::size_t end = std::min(span.end, batch.end);
      if (begin < end) feed.push_back({{index, begin - batch.begin, end - batch.begin}});
    }
  }
  return feed;
}

std::vector<Feed> Feeds::in_other_orders() const {
  constexpr int kShuffles = 4;
  constexpr std::size_t kMostRotations = 32;
  std::vector<std::size_t> plain(steps_.size());
  std::iota(plain.begin(), plain.end(), 0);
  std::set<std::vector<std::size_t>> orders;
  std::vector<std::size_t> order = plain;
  std::stable_sort(order.begin(), order.end(),
                   [&](std::size_t a, std::size_t b) { return steps_[a] < steps_[b]; });
  orders.insert(order);
  orders.emplace(plain.rbegin(), plain.rend());
  order = plain;
  for (std::size_t turn = 1; turn < std::min(order.size(), kMostRotations); ++turn) {
    std::rotate(order.begin(), order.begin() + 1, order.end());
    orders.insert(order);
  }
  Rng rng;
  for (int shuffle = 0; shuffle < kShuffles; ++shuffle) {
    for (std::size_t i = order.size(); i > 1; --i) std::swap(order[i - 1], order[rng.below(i)]);
    orders.insert(order);
  }
  orders.erase(plain);

  std::vector<Feed> feeds;
  for (const std::vector<std::size_t>& other : orders) {
    Feed& feed = feeds.emplace_back();
    for (const std::size_t batch : other) feed.push_back({{batch, 0, batches_[batch].size()}});
  }
  return feeds;
}

Feed in_one_batch(const Feed& feed) {
  Feed joined(1);
  for (const std::vector<Slice>& batch : feed)
    joined[0].insert(joined[0].end(), batch.begin(), batch.end());
  return joined;
}

}  // namespace ranksim::cases
