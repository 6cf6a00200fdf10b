#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "sim/cases/case.hpp"

namespace ranksim::cases {

// Rows of one of a case's batches, which are counted in rank order.
struct Slice {
  std::size_t batch;
  std::size_t begin;
  std::size_t end;
};

// What one rank is given in an experiment on a case: batches, each joined from slices.
using Feed = std::vector<std::vector<Slice>>;

// Rows by their place among all of a case's rows, in rank order.
struct RowSpan {
  std::size_t begin;
  std::size_t end;

  [[nodiscard]] std::size_t size() const { return end - begin; }
};

// The ways of giving a case's rows to one rank.
class Feeds {
 public:
  explicit Feeds(const Layout& layout);

  [[nodiscard]] std::size_t rows() const { return batches_.empty() ? 0 : batches_.back().end; }
  [[nodiscard]] const std::vector<RowSpan>& batches() const { return batches_; }
  [[nodiscard]] const std::vector<RowSpan>& shards() const { return shards_; }
  [[nodiscard]] std::size_t empty_batches() const;

  // These rows, in the batches that they came in. It has no empty batch.
  [[nodiscard]] Feed of(std::span<const RowSpan> spans) const;
  [[nodiscard]] Feed of(RowSpan span) const { return of(std::span(&span, 1)); }

  // All batches: step by step across the ranks, backwards, rotated so that other batches come
  // first and last, and shuffled.
  [[nodiscard]] std::vector<Feed> in_other_orders() const;

 private:
  std::vector<RowSpan> batches_;
  std::vector<RowSpan> shards_;
  std::vector<std::size_t> steps_;  // each batch's place within its shard
};

[[nodiscard]] Feed in_one_batch(const Feed& feed);

}  // namespace ranksim::cases
