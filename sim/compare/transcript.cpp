#include "sim/compare/transcript.hpp"

#include <fmt/format.h>

namespace ranksim::compare {
namespace {

constexpr std::size_t kMostTurns = 1000;
constexpr std::size_t kMostNumbers = 200000;
constexpr std::size_t kMostRecent = 8;
constexpr std::size_t kMostSteps = 100000;

Path path_of(const Stack& stack) {
  Path path;
  const Frame* const own = model::own_frame(stack);
  for (const Frame& frame : stack)
    path.insert(&frame == own ? path.begin() : path.end(),
                fmt::format("{}:{}", frame.file, frame.line));
  return path;
}

// Returns whether it took the place of the last.
template <class Item>
bool add_turn(Turns<Item>& turns, Item item) {
  const bool is_full = ++turns.count > kMostTurns;
  if (is_full) turns.kept.pop_back();
  turns.kept.push_back(std::move(item));
  return is_full;
}

}  // namespace

void Transcript::add(Rank rank, const watch::Observation& observation) {
  if (const auto* const printed = std::get_if<watch::Printed>(&observation)) {
    add_line(*printed);
  } else if (const auto* const exchange = std::get_if<watch::Exchange>(&observation)) {
    add_exchange(rank, *exchange);
  } else if (const auto* const result = std::get_if<watch::UnusedResult>(&observation)) {
    unused[path_of(result->stack)][rank] = *result;
  } else if (const auto* const stepped = std::get_if<watch::Stepped>(&observation)) {
    if (++steps <= kMostSteps) parameters.push_back(stepped->parameters);
  } else if (const auto* const given = std::get_if<watch::Circumstances>(&observation)) {
    circumstances[rank] = *given;
  } else if (const auto* const pass = std::get_if<watch::Pass>(&observation)) {
    if (!pass->trains) passes[rank].push_back(*pass);
  } else if (const auto* const step = std::get_if<watch::ComparedStep>(&observation)) {
    gradients.add(*step);
  }
}

void Transcript::add_line(const watch::Printed& printed) {
  std::vector<Number> numbers = numbers_in(printed.text);
  if (numbers.empty()) return;
  has_printed_ = true;
  Printer& printer = printers[path_of(printed.stack)];
  if (numbers_ > kMostNumbers && printer.count != 0 && printer.count < kMostTurns) {
    ++lines_left_out;
    return;
  }
  if (printer.count == 0) printer.stack = printed.stack;
  printer.is_midway |= printed.is_midway;
  const std::size_t count = numbers.size();
  if (add_turn(printer, Line{printed.text, std::move(numbers), printed.is_expected, steps,
                             printed.batches, ++order_, recent_, fresh_from_})) {
    ++lines_left_out;
  } else {
    numbers_ += count;
  }
}

void Transcript::add_exchange(Rank rank, const watch::Exchange& exchange) {
  const Path path = path_of(exchange.stack);
  auto& turns = exchanges[path];
  const auto made =
      std::make_shared<const Exchange>(Exchange{exchange, rank, path, turns.count, ++order_});
  add_turn(turns, made);
  if (std::exchange(has_printed_, false)) fresh_from_ = order_;
  std::erase_if(recent_, [&](const auto& earlier) { return earlier->path == path; });
  if (recent_.size() == kMostRecent) recent_.erase(recent_.begin());
  recent_.push_back(made);
}

}  // namespace ranksim::compare
