// A scenario as a libFuzzer target. The program forks as it starts: the child goes on into
// libFuzzer, and the parent waits. However the child dies, the parent still has its last input, and
// turns that into a shrunk case file.

#include "ranksim/libfuzzer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdio>
#include <cstdlib>

#include "fuzz/conclude.hpp"
#include "fuzz/flag_values.hpp"
#include "fuzz/tally.hpp"
#include "sim/fiber/host.hpp"
#include "sim/fiber/shared.hpp"
#include "sim/fiber/supervisor.hpp"
#include "sim/model/hash.hpp"
#include "sim/model/state.hpp"
#include "sim/report/printable.hpp"
#include "sim/scenario/registry.hpp"

namespace ranksim::fuzz {
namespace {

// libFuzzer counts these as it counts the code's own edges.
[[gnu::section("__libfuzzer_extra_counters"), gnu::used]] std::uint8_t state_counters[4096];

struct LastInput {
  std::atomic<bool> running{false};
  std::uint64_t count = 0;
  Tally tally;
  std::array<std::array<char, 512>, static_cast<std::size_t>(detail::Grounds::allowed_stop) + 1>
      first_reasons{};  // by grounds
  std::size_t size = 0;
  std::array<std::uint8_t, std::size_t{1} << 16> bytes;

  [[nodiscard]] std::span<const std::uint8_t> view() const { return std::span(bytes).first(size); }
};

struct Target {
  Target(const Scenario& scenario, CheckOptions options)
      : campaign(scenario, std::move(options), true) {}

  Campaign campaign;
  fiber::Shared<LastInput> last;
  Tape tape;
};

Target* target = nullptr;

// Which calls each rank made, how often, and how that compares with rank 0.
void count_states(const model::State& state) {
  const auto bump = [](std::initializer_list<std::uint64_t> words) {
    model::Hash hash;
    for (const std::uint64_t word : words) hash.add(word);
    std::uint8_t& counter = state_counters[hash.value() % sizeof state_counters];
    if (counter != UINT8_MAX) ++counter;
  };
  const auto line_of = [](const model::Call* call) {
    return static_cast<std::uint64_t>(call == nullptr ? 0 : call->site.line);
  };
  for (const model::RankState& rank : state.ranks) {
    bump({line_of(rank.history.last()), line_of(state.ranks[0].history.last()),
          static_cast<std::uint64_t>(rank.status)});
    for (const model::History::Entry* entry : rank.history.entries()) {
      const model::Call& call = entry->call;
      bump({line_of(&call), static_cast<std::uint64_t>(call.dtype),
            static_cast<std::uint64_t>(call.op), std::bit_ceil(call.count),
            std::bit_ceil(entry->times)});
    }
  }
}

// libFuzzer leaves flags with two dashes alone.
CheckOptions options_from(std::span<char*> arguments) {
  CheckOptions options;
  for (const std::string_view argument : arguments) {
    const std::string_view value = argument.substr(argument.find('=') + 1);
    if (argument.starts_with("--out=")) {
      options.out = value;
    } else if (argument.starts_with("--ranks=")) {
      options.ranks = parse_rank_range(value);
    } else if (argument.starts_with("--rules=")) {
      options.rules = parse_rules(value);
    } else if (argument.starts_with("--layouts=")) {
      options.layouts = parse_layouts(value);
    } else if (argument.starts_with("--allow=")) {
      options.allow.emplace_back(value);
    } else if (argument == "--strict") {
      options.strict = true;
    } else if (argument.starts_with("--")) {
      throw InputError(fmt::format(
          "'{}' is not one of --out=DIR, --ranks=1-8, --rules=gloo, "
          "--layouts=equal_steps, --allow=KIND and --strict; libFuzzer's own flags have one dash",
          argument));
    }
  }
  return options;
}

int supervise(fiber::Child& child) {
  const fiber::ChildEnd end = child.wait_for_exit();
  const LastInput& last = *target->last;
  if (!last.running) {
    if (end.exit_code != 0 || last.count == 0) return end.exit_code;
    const std::string reason = last.tally.reason([&](detail::Grounds grounds) {
      return last.first_reasons.at(static_cast<std::size_t>(grounds)).data();
    });
    if (reason.empty()) return 0;
    fmt::print("undecided: {}\n", report::printable(reason));
    return 3;
  }

  target->tape.start_bytes(last.view());
  scenario::Case input = target->campaign.cases().draw(target->tape);
  const Probe probe =
      end.crash ? probe_of(*end.crash) : target->campaign.subject().probe(input, true);
  if (!probe.failure) {
    std::fputs("ranksim: the last case passes when it is run alone\n", stderr);
    return 1;
  }
  std::fputs("ranksim: shrinking the last case\n", stderr);
  return conclude(target->campaign,
                  {std::move(input), probe, target->tape.recording(), {}, last.count},
                  [](const Outcome& outcome) {
                    std::fputs(to_text(outcome).c_str(), stdout);
                    return outcome.verdict == Verdict::undecided ? 3 : 1;
                  });
}

}  // namespace
}  // namespace ranksim::fuzz

namespace ranksim::detail {

Scenario registered_scenario(std::string_view name) { return scenario::find_scenario(name); }

int start_fuzz_target(Scenario (*scenario)(), int* argc, char*** argv) {
  try {
    static fuzz::Target only(scenario(),
                             fuzz::options_from(std::span(*argv, static_cast<std::size_t>(*argc))));
    fuzz::target = &only;
    if (!only.campaign.try_empty_batches()) fmt::print("note: {}\n", fuzz::kNoEmptyBatchesNotice);
    if (const auto child = fiber::Child::split()) std::exit(fuzz::supervise(*child));
  } catch (const InputError& error) {
    fmt::print(stderr, "error: {}\n", report::printable(error.what()));
    std::exit(2);
  }
  fiber::observe_states(fuzz::count_states);
  return 0;
}

int fuzz_one_input(const std::uint8_t* data, std::size_t size) {
  fuzz::Target& target = *fuzz::target;
  fuzz::LastInput& last = *target.last;
  last.size = std::min(size, last.bytes.size());
  std::copy_n(data, last.size, last.bytes.begin());
  ++last.count;
  last.running = true;
  target.tape.start_bytes(last.view());
  const scenario::Case input = target.campaign.cases().draw(target.tape);
  const Outcome outcome = target.campaign.subject().judge(input);
  if (fuzz::failure_of(outcome)) std::abort();  // libFuzzer then keeps the input
  auto& reason = last.first_reasons.at(static_cast<std::size_t>(outcome.grounds));
  if (reason[0] == '\0') outcome.reason.copy(reason.data(), reason.size() - 1);
  last.tally.add(last.count, target.campaign.cases().traits_of(input), outcome);
  last.running = false;
  return 0;
}

}  // namespace ranksim::detail

// Checking for use after return makes a fiber's every call about ten times slower. ASAN_OPTIONS, or
// a definition in the program, overrides this.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak]] const char* __asan_default_options() {
  return "detect_stack_use_after_return=0";
}
