#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "sim/compare/gradients.hpp"
#include "sim/compare/printed_numbers.hpp"
#include "sim/watch/observations.hpp"

namespace ranksim::compare {

using watch::Digest;
using watch::Rank;
using watch::Stack;

// The lines of a stack: the innermost of the user's own, and then the others from the inside out.
using Path = std::vector<std::string>;

struct Exchange : watch::Exchange {
  Rank rank = 0;
  Path path;
  std::size_t turn = 0;  // at its path
  std::uint64_t order = 0;
};

using Exchanges = std::vector<std::shared_ptr<const Exchange>>;

struct Line {
  std::string text;
  std::vector<Number> numbers;  // never none
  bool is_expected = false;
  std::uint64_t steps = 0;  // taken before it
  std::uint64_t batches = 0;
  std::uint64_t order = 0;       // among the lines and exchanges
  Exchanges recent;              // the last of each path before it, oldest first
  std::uint64_t fresh_from = 0;  // the order of the first that came after the last earlier numbers
};

// The first of the things that came from one path, and the last.
template <class Item>
struct Turns {
  std::vector<Item> kept;
  std::size_t count = 0;
};

struct Printer : Turns<Line> {
  Stack stack;
  bool is_midway = false;
};

// What a comparison needs to know of one run. Its size has a bound, however long that is.
class Transcript {
 public:
  void add(Rank rank, const watch::Observation& observation);

  std::map<Path, Printer> printers;
  std::map<Path, Turns<std::shared_ptr<const Exchange>>> exchanges;
  std::vector<Digest> parameters;  // after each of the first steps
  std::map<Rank, watch::Circumstances> circumstances;
  std::map<Path, std::map<Rank, watch::UnusedResult>> unused;
  std::map<Rank, std::vector<watch::Pass>> passes;  // that do not train
  Gradients gradients;
  std::uint64_t steps = 0;
  std::uint64_t lines_left_out = 0;

 private:
  void add_line(const watch::Printed& printed);
  void add_exchange(Rank rank, const watch::Exchange& exchange);

  std::uint64_t order_ = 0;
  std::size_t numbers_ = 0;
  Exchanges recent_;
  std::uint64_t fresh_from_ = 0;
  bool has_printed_ = false;  // since the last exchange
};

}  // namespace ranksim::compare
