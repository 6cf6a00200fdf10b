#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ranksim/choices.hpp"
#include "ranksim/rng.hpp"

namespace ranksim {
namespace api {

enum class Part : std::uint8_t { rank, batch, row };

// The choices that made one rank, batch or row: a flag that says "one more", a header up to `body`,
// and for a rank or batch its items and then the flag that ends them.
struct Span {
  Part part;
  std::size_t begin;
  std::size_t body;
  std::size_t end;
};

struct Choice {
  std::uint64_t value;  // 0 is the plainest
  std::uint64_t most;
  bool is_flag;
  bool is_run = false;  // it is a number of rows, which go on from the choice before it
};

// All that was chosen for one case. Spans are in the order in which they begin.
struct Recording {
  std::vector<Choice> choices;
  std::vector<Span> spans;
};

}  // namespace api

// What stands behind Choices. A generator passes, with each choice, the answer that it would like.
// A fresh tape takes that answer and the others ignore it, so bias costs the shrinker nothing:
// only plain structure and values are ever recorded.
class detail::Tape {
 public:
  // Each of these starts a new recording. A source that runs out gives zeros.
  void start_fresh(std::uint64_t seed);
  void start_replay(std::span<const std::uint64_t> values);
  void start_bytes(std::span<const std::uint8_t> bytes);

  // For working out wishes. It is never recorded.
  [[nodiscard]] Rng& rng() { return rng_; }

  // From 0 to `most`.
  std::uint64_t choose(std::uint64_t most, std::uint64_t wish);

  // The same, for a number of further rows.
  std::uint64_t choose_run(std::uint64_t most, std::uint64_t wish);

  // For what is too slow to be had often. Bytes never choose it.
  bool choose_rarity(bool wish);

  // Bytes are taken as the integer itself, so that libFuzzer can plant one that it saw compared.
  std::int64_t choose_integer(std::int64_t low, std::int64_t high, std::int64_t wish);

  // Whether a list has one more item, with `count` so far and from `fewest` to `most` in all.
  // If so, that item's span is open until `close`.
  bool open(api::Part part, std::size_t count, std::size_t fewest, std::size_t most, bool wish);
  void end_header();
  void close();

  [[nodiscard]] const api::Recording& recording() const { return recording_; }

 private:
  enum class Source : std::uint8_t { fresh, replay, bytes };

  void start(Source source, std::uint64_t seed);
  std::uint64_t take_replayed();
  std::uint64_t take_bytes(std::uint64_t most);

  Source source_ = Source::fresh;
  Rng rng_;
  std::span<const std::uint64_t> replayed_;
  std::span<const std::uint8_t> bytes_;
  api::Recording recording_;
  std::vector<std::size_t> open_spans_;
};

namespace api {

using detail::Tape;

// A wish for an integer: often small or at an end, and otherwise anywhere.
[[nodiscard]] std::int64_t wish_integer(Rng& rng, std::int64_t low, std::int64_t high);

}  // namespace api
}  // namespace ranksim
