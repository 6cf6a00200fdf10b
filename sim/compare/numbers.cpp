#include "sim/compare/numbers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "sim/compare/ordering.hpp"
#include "sim/compare/pairing.hpp"
#include "sim/model/rank_text.hpp"
#include "sim/os/spelling.hpp"
#include "sim/report/stacks.hpp"

namespace ranksim::compare {
namespace {

constexpr std::size_t kMostCallsShown = 4;

// A number that differs, or that one side lacks.
struct Difference {
  const Line* line;  // of the many
  const Number* number;
  const Line* expected_line;
  const Number* expected;

  [[nodiscard]] const Line& some_line() const { return *(line != nullptr ? line : expected_line); }
  [[nodiscard]] const Number& some_number() const {
    return *(number != nullptr ? number : expected);
  }
};

std::size_t count_with(const Line* line, const std::string& label) {
  if (line == nullptr) return 0;
  return static_cast<std::size_t>(std::ranges::count(line->numbers, label, &Number::label));
}

class NumberJudge {
 public:
  NumberJudge(const Runs& runs, const Dependence& dependence, double epsilon)
      : runs_(runs), dependence_(dependence), epsilon_(epsilon) {}

  NumberVerdicts judge() {
    const Printer none;
    std::set<const Printer*> paired;
    for (const auto& [path, printer] : runs_.many.printers) {
      const Printer* const alone = counterpart_of(path, printer);
      paired.insert(alone);
      judge_place(path, printer, alone != nullptr ? *alone : none);
    }
    for (const auto& [path, alone] : runs_.one.printers) {
      if (!paired.contains(&alone)) judge_place(path, none, alone);
    }
    for (auto& [order, finding] : findings_) verdicts_.findings.push_back(std::move(finding));
    if (findings_.empty()) warn_of_unused_result();
    return std::move(verdicts_);
  }

 private:
  // One on another path must begin with the same words, and have no counterpart of its own.
  [[nodiscard]] const Printer* counterpart_of(const Path& path, const Printer& printer) const {
    const Printer* const like = at_like_path(runs_.one.printers, path);
    if (like == nullptr || runs_.one.printers.contains(path)) return like;
    if (label_of_line(like->kept[0]) != label_of_line(printer.kept[0])) return nullptr;
    const auto is_taken = [&](const auto& entry) {
      return &entry.second == like && runs_.many.printers.contains(entry.first);
    };
    return std::ranges::any_of(runs_.one.printers, is_taken) ? nullptr : like;
  }

  // Whether the lines report on a part of the samples, which is another part on one rank.
  [[nodiscard]] bool shows_progress(const Printer& many, const Printer& one) const {
    if (many.is_midway || one.is_midway) return true;
    const auto ranks = static_cast<std::size_t>(runs_.ranks);
    if (many.count == 0 || one.count <= many.count || one.count > (many.count + 1) * ranks ||
        one.count <= (many.count - 1) * ranks)
      return false;
    return std::ranges::none_of(calls_behind(many.kept.back(), nullptr), [&](const auto& call) {
      const auto* const alone = at_like_path(runs_.one.exchanges, call->path);
      return alone != nullptr && alone->count == runs_.many.exchanges.at(call->path).count;
    });
  }

  void judge_place(const Path& path, const Printer& many, const Printer& one) {
    const Stack& stack = (many.count != 0 ? many : one).stack;
    const std::string place = report::location_of(stack);
    const auto ranks = static_cast<std::size_t>(runs_.ranks);
    const bool has_no_like = one.count == 0 || many.count == one.count * ranks ||  // a line a rank
                             shows_progress(many, one);
    std::optional<Difference> first;
    const std::vector<Number> none;
    for (const auto& [line, alone] : pair_up(many.kept, one.kept, label_of_line)) {
      const bool is_expected = (line != nullptr ? line : alone)->is_expected;
      verdicts_.has_expected |= is_expected;
      for (const auto& [number, expected] :
           pair_up(line != nullptr ? line->numbers : none, alone != nullptr ? alone->numbers : none,
                   label_of_number)) {
        const Difference pair{line, number, alone, expected};
        const std::string& label = pair.some_number().label;
        const bool agrees =
            number != nullptr && expected != nullptr && agree(*number, *expected, epsilon_);
        const bool is_claim =
            !has_no_like && count_with(line, label) != count_with(alone, label) * ranks &&
            (number != nullptr ? dependence_.depends(*number) : dependence_.depends(path, label));
        if (!is_claim && !is_expected) {
          leave_unjudged(pair, stack, agrees || has_no_like);
        } else if (agrees) {
          verdicts_.agreed += std::isnan(number->value) ? 0U : 1U;
        } else if (const std::string excuse = is_expected ? "" : excuse_of(pair); !excuse.empty()) {
          verdicts_.excused[excuse].insert(place);
        } else if (!first) {
          first = pair;
        }
      }
    }
    if (first) add_finding(*first, stack, ordering_of(many, one, epsilon_));
  }

  void add_finding(const Difference& pair, const Stack& stack, Ordering ordering) {
    if (pair.some_line().is_expected) ordering = Ordering::unlike;
    if (ordering == Ordering::same_rows) {
      ++verdicts_.agreed;
      return;
    }
    Finding finding = describe(pair, stack);
    const auto own = runs_.many.circumstances.find(0);
    const char* const doubt =
        ordering == Ordering::same_numbers ? "The same numbers come in another order."
        : ordering == Ordering::unknown
            ? "The listing is too long to tell whether only its order differs."
        : own != runs_.many.circumstances.end() && own->second.trains_by_hand
            ? "The script trains without torch.optim, so the one rank kept its own parameters. "
              "Those "
              "rightly differ if the learning rate follows the number of ranks."
            : nullptr;
    if (doubt != nullptr) {
      finding.severity = Severity::warning;
      finding.notes.emplace_back(doubt);
    }
    for (std::string& cause : causes_of(runs_, pair.some_line(), pair.number, pair.expected))
      finding.notes.push_back(std::move(cause));
    if (finding.notes.size() == 2 && !pair.some_line().is_expected)
      finding.notes.emplace_back(
          "If it is meant to follow the number of ranks, give --skip REGEX.");
    findings_.emplace(pair.some_line().order, std::move(finding));
  }

  [[nodiscard]] std::string excuse_of(const Difference& pair) const {
    return excuse_for(runs_, pair.some_line(), pair.number, pair.expected);
  }

  void leave_unjudged(const Difference& pair, const Stack& stack, bool is_harmless) {
    if (pair.number == nullptr) return;
    ++verdicts_.unjudged;
    verdicts_.unjudged_at.insert(report::location_of(stack));
    if (!is_harmless && !dependence_.was_tried(*pair.number))
      verdicts_.untried_at.insert(report::location_of(stack));
    if (!is_harmless && pair.expected != nullptr && !dependence_.is_noise(*pair.number))
      local_.emplace(pair.line->order, std::pair(pair, &stack));
  }

  [[nodiscard]] Finding describe(const Difference& pair, const Stack& stack) const {
    const auto text_of = [](const Number* number) { return number ? number->text : "missing"; };
    const auto quote = [](const Line* line) {
      return line != nullptr ? std::string(os::trimmed(line->text)) : "(no such line)";
    };
    const std::string& label = pair.some_number().label;
    Finding finding{
        .kind = FindingKind::wrong_result,
        .message = fmt::format("the number {}is {} on {} ranks, but {} on one",
                               label.empty() ? "" : fmt::format("after \"{}\" ", label),
                               text_of(pair.number), runs_.ranks, text_of(pair.expected)),
        .sides = {watch::side_at({0}, "reports it", stack)},
        .notes = {fmt::format("On {} ranks: {}", runs_.ranks, quote(pair.line)),
                  fmt::format("On 1 rank:  {}", quote(pair.expected_line))}};
    const Exchanges calls = calls_behind(pair.some_line(), pair.number);
    for (const auto& call : std::span(calls).last(std::min(calls.size(), kMostCallsShown)))
      finding.sides.push_back(watch::side_at({call->rank}, "fed it", call->stack, call->call));
    return finding;
  }

  // A number that no other rank moves is local. But it was hardly meant to be, if it follows a
  // reduction whose result no rank uses.
  void warn_of_unused_result() {
    for (const auto& [order, entry] : local_) {
      const auto& [pair, stack] = entry;
      for (const auto& call : calls_behind(*pair.line, nullptr)) {
        if (!is_unused(*call) || !excuse_of(pair).empty()) continue;
        const watch::UnusedResult& unused = runs_.many.unused.at(call->path).at(0);
        Finding finding = describe(pair, *stack);
        finding.severity = Severity::warning;
        finding.sides.resize(1);
        finding.sides.push_back(
            watch::side_at({0}, "its result is unused", call->stack, call->call));
        finding.notes.push_back(fmt::format(
            "No rank uses the result of {}, so the number is rank 0's own.", call->call));
        if (!unused.made.empty())
          finding.notes.push_back(
              fmt::format("The reduced tensor was made {}. If that is a copy, go on with the copy.",
                          unused.made));
        return verdicts_.findings.push_back(std::move(finding));
      }
    }
  }

  // And the ranks gave it different values, which they do not if it only stands for a barrier.
  [[nodiscard]] bool is_unused(const Exchange& call) const {
    const auto found = runs_.many.unused.find(call.path);
    if (found == runs_.many.unused.end() || std::ssize(found->second) != runs_.ranks) return false;
    return std::ranges::any_of(found->second, [&](const auto& entry) {
      return entry.second.given != found->second.at(0).given;
    });
  }

  const Runs& runs_;
  const Dependence& dependence_;
  double epsilon_;
  NumberVerdicts verdicts_;
  std::multimap<std::uint64_t, Finding> findings_;
  std::map<std::uint64_t, std::pair<Difference, const Stack*>> local_;  // those that differ
};

}  // namespace

NumberVerdicts judge_numbers(const Runs& runs, const Dependence& dependence, double epsilon) {
  return NumberJudge(runs, dependence, epsilon).judge();
}

}  // namespace ranksim::compare
