#include "fuzz/search/shrink.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "sim/model/hash.hpp"

namespace ranksim::fuzz {
namespace {

using api::Choice;
using api::Part;
using api::Span;
using Edit = std::vector<std::uint64_t>;

constexpr std::array kParts{Part::rank, Part::batch, Part::row};

// Passes that try every pair are for cases that are small already.
constexpr std::size_t kMostSpansForPairs = 24;
constexpr std::size_t kMostValuesForPairs = 12;
constexpr std::uint64_t kFreshCases = 4000;

// Smaller is simpler.
struct Simplicity {
  explicit Simplicity(const Recording& recording) : values(values_of(recording)) {
    for (const Span& span : recording.spans) ++counts.at(static_cast<std::size_t>(span.part));
    for (const Choice& choice : recording.choices) {
      if (choice.is_flag) endings.push_back(choice.value == 0);
      if (choice.is_run) counts.at(static_cast<std::size_t>(Part::row)) += choice.value;
    }
  }

  friend bool operator<(const Simplicity& a, const Simplicity& b) {
    const auto length = [](const Simplicity& each) { return each.values.size(); };
    return std::forward_as_tuple(a.counts, a.endings, length(a), a.values) <
           std::forward_as_tuple(b.counts, b.endings, length(b), b.values);
  }

  std::array<std::size_t, kParts.size()> counts{};
  std::vector<bool> endings;  // the later that lists end, the nearer the data is to the front
  Edit values;
};

Edit without(Edit values, std::size_t begin, std::size_t end) {
  const auto first = values.begin();
  values.erase(first + static_cast<std::ptrdiff_t>(begin),
               first + static_cast<std::ptrdiff_t>(end));
  return values;
}

class Shrinker {
 public:
  Shrinker(Recording failing, const ShrinkTarget& target,
           std::chrono::steady_clock::time_point deadline)
      : target_(target), deadline_(deadline), best_(std::move(failing)), simplicity_(best_) {}

  Recording run() {
    do {
      for (std::uint64_t before = UINT64_MAX; before != improvements_;) {
        before = improvements_;
        for (const Part part : kParts) delete_spans(part);
        join_neighbours(Part::rank);
        join_neighbours(Part::batch);
        shorten_runs();
        lower_values();
        for (const Part part : kParts) swap_neighbours(part);
        if (before != improvements_) continue;
        delete_pairs();
        lower_pairs();
      }
    } while (try_fresh_cases());
    return std::move(best_);
  }

 private:
  [[nodiscard]] bool out_of_time() const { return std::chrono::steady_clock::now() > deadline_; }
  [[nodiscard]] const Edit& values() const { return simplicity_.values; }

  // Keeps the tape's case if it is simpler and still fails.
  bool consider_tape() {
    target_.draw(tape_);
    Simplicity simplicity(tape_.recording());
    if (!(simplicity < simplicity_)) return false;
    model::Hash hash;
    for (const std::uint64_t value : simplicity.values) hash.add(value);
    if (!tried_.insert(hash.value()).second || !target_.still_fails()) return false;
    best_ = tape_.recording();
    simplicity_ = std::move(simplicity);
    ++improvements_;
    return true;
  }

  bool consider(const Edit& edited) {
    if (out_of_time()) return false;
    tape_.start_replay(edited);
    return consider_tape();
  }

  [[nodiscard]] std::vector<Span> spans_of(Part part) const {
    std::vector<Span> spans;
    std::copy_if(best_.spans.begin(), best_.spans.end(), std::back_inserter(spans),
                 [&](const Span& span) { return span.part == part; });
    return spans;
  }

  // `edit(spans, i)` returns whether it made the case simpler, and is then tried at i again.
  template <class Pass>
  void for_each_span(Part part, Pass edit) {
    std::vector<Span> spans = spans_of(part);
    for (std::size_t i = 0; i < spans.size() && !out_of_time();) {
      if (edit(spans, i)) {
        spans = spans_of(part);
      } else {
        ++i;
      }
    }
  }

  // All the rest of a list first, then half of that, down to one item.
  void delete_spans(Part part) {
    for_each_span(part, [&](const std::vector<Span>& spans, std::size_t i) {
      std::size_t run = 1;
      while (i + run < spans.size() && spans[i + run].begin == spans[i + run - 1].end) ++run;
      for (; run > 0; run /= 2) {
        if (consider(without(values(), spans[i].begin, spans[i + run - 1].end))) return true;
      }
      return false;
    });
  }

  template <class Pass>
  void for_each_neighbours(Part part, Pass edit) {
    for_each_span(part, [&](const std::vector<Span>& spans, std::size_t i) {
      return i + 1 < spans.size() && spans[i].end == spans[i + 1].begin &&
             consider(edit(spans[i], spans[i + 1]));
    });
  }

  void join_neighbours(Part part) {
    for_each_neighbours(
        part, [&](const Span& a, const Span& b) { return without(values(), a.end - 1, b.body); });
  }

  void swap_neighbours(Part part) {
    for_each_neighbours(part, [&](const Span& a, const Span& b) {
      Edit swapped = values();
      std::rotate(swapped.data() + a.begin, swapped.data() + b.begin, swapped.data() + b.end);
      return swapped;
    });
  }

  // For faults that need a balance, such as equal counts on two ranks.
  void delete_pairs() {
    const std::vector<Span> spans = best_.spans;
    if (spans.size() > kMostSpansForPairs) return;
    for (const Span& a : spans) {
      for (const Span& b : spans) {
        if (a.end <= b.begin &&
            consider(without(without(values(), b.begin, b.end), a.begin, a.end)))
          return;
      }
    }
  }

  // Finds the least value that `with_value` fails on: the first few in turn, then by halving.
  template <class WithValue>
  void lower(std::uint64_t current, WithValue with_value) {
    constexpr std::uint64_t kTriedInTurn = 4;
    std::uint64_t passes = 0;
    for (; passes < std::min(current, kTriedInTurn); ++passes) {
      if (consider(with_value(passes))) return;
    }
    while (passes < current) {
      const std::uint64_t middle = passes + (current - passes) / 2;
      if (consider(with_value(middle))) {
        current = middle;
      } else {
        passes = middle + 1;
      }
    }
  }

  void lower_values() {
    for (std::size_t i = 0; i < values().size() && !out_of_time(); ++i) {
      if (best_.choices[i].is_flag || best_.choices[i].is_run || values()[i] == 0) continue;
      lower(values()[i], [i, edited = values()](std::uint64_t value) mutable -> const Edit& {
        edited[i] = value;
        return edited;
      });
    }
  }

  // From the end, and then from the front.
  void shorten_runs() {
    for (std::size_t i = 1; i < values().size() && !out_of_time(); ++i) {
      for (const bool from_front : {false, true}) {
        if (i >= values().size() || !best_.choices[i].is_run) break;
        lower(values()[i], [=, start = values()](std::uint64_t rows) {
          Edit edited = start;
          edited[i] = rows;
          if (from_front) edited[i - 1] += start[i] - rows;
          return edited;
        });
      }
    }
  }

  // Lowers one value while a later one keeps equal to it, or goes to its most to make up for it.
  void lower_pairs() {
    std::vector<std::size_t> free;
    for (std::size_t i = 0; i < values().size(); ++i) {
      if (!best_.choices[i].is_flag) free.push_back(i);
    }
    if (free.size() > kMostValuesForPairs) return;
    const std::uint64_t before = improvements_;
    const Recording start = best_;
    for (const std::size_t i : free) {
      for (const std::size_t j : free) {
        for (const bool equal : {true, false}) {
          if (j <= i || before != improvements_ || (equal && values()[i] != values()[j])) continue;
          lower(values()[i], [&, edited = values()](std::uint64_t value) mutable -> const Edit& {
            edited[i] = value;
            edited[j] = equal ? value : start.choices[j].most;
            return edited;
          });
        }
      }
    }
  }

  // No small edit leads from 3 ranks with 4 rows to 2 ranks with 3, but a fresh case can. Only
  // those that are simpler are run.
  bool try_fresh_cases() {
    while (fresh_cases_ < kFreshCases && fresh_runs_ < target_.most_fresh_runs && !out_of_time()) {
      tape_.start_fresh(fresh_cases_++);
      const std::size_t tried = tried_.size();
      if (consider_tape()) return true;
      fresh_runs_ += tried_.size() - tried;
    }
    return false;
  }

  const ShrinkTarget& target_;
  std::chrono::steady_clock::time_point deadline_;
  Recording best_;
  Simplicity simplicity_;
  Tape tape_;
  std::set<std::uint64_t> tried_;
  std::uint64_t improvements_ = 0;
  std::uint64_t fresh_cases_ = 0;
  std::uint64_t fresh_runs_ = 0;
};

}  // namespace

std::vector<std::uint64_t> values_of(const Recording& recording) {
  Edit values;
  values.reserve(recording.choices.size());
  for (const Choice& choice : recording.choices) values.push_back(choice.value);
  return values;
}

Recording shrink(Recording failing, const ShrinkTarget& target,
                 std::chrono::steady_clock::time_point deadline) {
  return Shrinker(std::move(failing), target, deadline).run();
}

}  // namespace ranksim::fuzz
