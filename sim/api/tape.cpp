#include "sim/api/tape.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "ranksim/error.hpp"
#include "sim/api/grid.hpp"
#include "sim/model/invariant.hpp"

namespace ranksim {
namespace {

using api::IntegerOrder;

// A list that is read from bytes goes on about twice in three.
constexpr std::uint64_t kLeastByteForMore = 85;

std::uint64_t wrap(std::uint64_t value, std::uint64_t most) {
  return value <= most ? value : value % (most + 1);
}

// 1, 2, 4 or 8, as the integers that code compares.
std::size_t bytes_for(std::uint64_t most) {
  return std::bit_ceil((static_cast<std::size_t>(std::bit_width(most)) + 7) / 8);
}

}  // namespace

namespace detail {

void Tape::start(Source source, std::uint64_t seed) {
  source_ = source;
  rng_ = Rng(seed);
  recording_.choices.clear();
  recording_.spans.clear();
  open_spans_.clear();
}

void Tape::start_fresh(std::uint64_t seed) { start(Source::fresh, seed); }

void Tape::start_replay(std::span<const std::uint64_t> values) {
  start(Source::replay, 0);
  replayed_ = values;
}

void Tape::start_bytes(std::span<const std::uint8_t> bytes) {
  start(Source::bytes, 0);
  bytes_ = bytes;
}

std::uint64_t Tape::take_replayed() {
  const std::size_t next = recording_.choices.size();
  return next < replayed_.size() ? replayed_[next] : 0;
}

std::uint64_t Tape::take_bytes(std::uint64_t most) {
  const std::size_t count = most == 0 ? 0 : std::min(bytes_for(most), bytes_.size());
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < count; ++i) value |= std::uint64_t{bytes_[i]} << (8 * i);
  bytes_ = bytes_.subspan(count);
  return value;
}

std::uint64_t Tape::choose(std::uint64_t most, std::uint64_t wish) {
  if (source_ == Source::replay) wish = take_replayed();
  if (source_ == Source::bytes) wish = wrap(take_bytes(most), most);
  return recording_.choices.emplace_back(api::Choice{std::min(wish, most), most, false}).value;
}

std::uint64_t Tape::choose_run(std::uint64_t most, std::uint64_t wish) {
  const std::uint64_t rows = choose(most, wish);
  recording_.choices.back().is_run = true;
  return rows;
}

bool Tape::choose_rarity(bool wish) {
  return choose(source_ == Source::bytes ? 0 : 1, wish ? 1 : 0) != 0;
}

std::int64_t Tape::choose_integer(std::int64_t low, std::int64_t high, std::int64_t wish) {
  const IntegerOrder order(low, high);
  const std::uint64_t most = order.last_index();
  if (source_ != Source::bytes) return order.at(choose(most, order.index_of(wish)));

  const std::uint64_t width_mask = UINT64_MAX >> (64 - 8 * bytes_for(most));
  const std::uint64_t offset = (take_bytes(most) - static_cast<std::uint64_t>(low)) & width_mask;
  const auto value =
      static_cast<std::int64_t>(static_cast<std::uint64_t>(low) + wrap(offset, most));
  recording_.choices.push_back({order.index_of(value), most, false});
  return value;
}

bool Tape::open(api::Part part, std::size_t count, std::size_t fewest, std::size_t most,
                bool wish) {
  if (source_ == Source::replay) wish = take_replayed() != 0;
  if (source_ == Source::bytes) wish = take_bytes(1) >= kLeastByteForMore;
  const bool more = count < fewest || (count < most && wish);
  const std::size_t at = recording_.choices.size();
  recording_.choices.push_back({more ? 1U : 0U, 1, true});
  if (more) {
    open_spans_.push_back(recording_.spans.size());
    recording_.spans.push_back({part, at, at + 1, at + 1});
  }
  return more;
}

void Tape::end_header() { recording_.spans[open_spans_.back()].body = recording_.choices.size(); }

void Tape::close() {
  model::invariant(!open_spans_.empty(), "a span is open when it is closed");
  recording_.spans[open_spans_.back()].end = recording_.choices.size();
  open_spans_.pop_back();
}

}  // namespace detail

std::int64_t api::wish_integer(Rng& rng, std::int64_t low, std::int64_t high) {
  const IntegerOrder order(low, high);
  switch (rng.below(8)) {
    case 0: return rng.below(2) == 0 ? low : high;
    case 1:
    case 2: return order.at(std::min(rng.below(8), order.last_index()));
    default: return order.at(api::any_index(rng, order.last_index()));
  }
}

std::int64_t Choices::integer(std::int64_t low, std::int64_t high) {
  if (low > high) throw InputError(fmt::format("cannot draw an integer from {} to {}", low, high));
  return tape_->choose_integer(low, high, api::wish_integer(tape_->rng(), low, high));
}

bool Choices::chance(double probability) {
  return tape_->choose(probability > 0 ? 1 : 0, tape_->rng().uniform() < probability ? 1 : 0) !=
             0 ||
         probability >= 1;
}

}  // namespace ranksim
