#include "sim/hosts/fiber/crash.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <string_view>

#include "sim/judge/verdict.hpp"

namespace ranksim::fiber {
namespace {

using Cause = Crash::Cause;

// Text that is built without allocating.
class Line {
 public:
  template <class... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    const auto written = fmt::format_to_n(text_.data() + size_, text_.size() - size_, format,
                                          std::forward<Args>(args)...);
    size_ = std::min(text_.size(), size_ + written.size);
  }

  [[nodiscard]] std::string_view view() const { return {text_.data(), size_}; }

 private:
  std::array<char, 1024> text_{};
  std::size_t size_ = 0;
};

const char* name_of_signal(int signal) {
  switch (signal) {
    case SIGSEGV: return "SIGSEGV, a bad memory access";
    case SIGBUS: return "SIGBUS, a bad memory access";
    case SIGFPE: return "SIGFPE, often an integer division by zero";
    case SIGILL: return "SIGILL, an illegal instruction";
    case SIGTRAP: return "SIGTRAP";
    case SIGABRT: return "SIGABRT, from abort() or a failed assert";
    case SIGKILL: return "SIGKILL, often for lack of memory";
    default: return nullptr;
  }
}

void add_headline(Line& line, const Crash& crash) {
  line.add("rank {} of {} ", crash.rank, crash.ranks);
  if (crash.cause == Cause::stack_overflow) {
    line.add("overflowed its stack of {} KiB", crash.stack_bytes >> 10);
  } else if (crash.cause == Cause::stalled) {
    line.add("stalled: it ran for {} s without reaching a call", crash.timeout_s);
  } else if (crash.cause == Cause::exit) {
    line.add("ended the whole process");
  } else if (const char* name = name_of_signal(crash.signal)) {
    line.add("got {}", name);
  } else {
    line.add("got signal {}", crash.signal);
  }
  if (crash.rounds_directed) {
    line.add(" in a run that rounds up or down to measure rounding, which tolerance() would spare");
  }
  if (crash.unwinding_after >= 0) {
    line.add(" while it was unwound; the first cause is a finding of {}",
             name_of(static_cast<FindingKind>(crash.unwinding_after)));
  }
}

const char* advice_on(Cause cause) {
  switch (cause) {
    case Cause::stack_overflow:
      return "Look for runaway recursion or a large local array, or raise --stack-kib.";
    case Cause::stalled:
      return "Ranks take turns on one thread, so one that spins, or waits for a lock or a flag "
             "that "
             "another holds, never goes on. If it is only slow, raise --timeout.";
    case Cause::exit: return "Ranks share one process: return or throw, and do not exit.";
    default: return "To see the line, run it under a debugger with --no-fork.";
  }
}

}  // namespace

void print_crash(const Crash& crash) {
  Line line;
  line.add("ranksim: error: ");
  add_headline(line, crash);
  if (crash.call[0] == '\0') {
    line.add(", before its first call\n");
  } else {
    line.add(", after its {} at {}:{}\n", crash.call.data(), crash.file.data(), crash.line);
  }
  [[maybe_unused]] const auto written =
      write(STDERR_FILENO, line.view().data(), line.view().size());
}

Outcome outcome_of(const Crash& crash) {
  Line headline;
  add_headline(headline, crash);
  if (crash.rounds_directed) return judge::undecided(std::string(headline.view()));
  Side side;
  side.ranks = {crash.rank};
  if (crash.call[0] != '\0') {
    side.note = fmt::format("after its {}", crash.call.data());
    side.stack = {{crash.file.data(), crash.line, crash.function.data()}};
  } else if (crash.line == 0) {
    side.note = "before its first call";
  }
  const bool stalled = crash.cause == Cause::stalled;
  const char* const signal = crash.cause == Cause::signal ? name_of_signal(crash.signal) : nullptr;
  Outcome outcome;
  judge::lead_with(outcome, {.kind = stalled ? FindingKind::stalled : FindingKind::rank_error,
                             .message = std::string(headline.view()),
                             .sides = {side},
                             .notes = {advice_on(crash.cause)},
                             .deed = signal != nullptr ? signal : advice_on(crash.cause)});
  outcome.grounds = detail::Grounds::crashed;
  return outcome;
}

}  // namespace ranksim::fiber
