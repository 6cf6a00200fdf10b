#include <algorithm>
#include <array>
#include <set>

#include "ranksim/check.hpp"
#include "sim/api/registry.hpp"
#include "tests/support/depth.hpp"
#include "tests/support/findings.hpp"
#include "tests/support/folder.hpp"

namespace ranksim {
namespace {

using test::undecided_for;
using ::testing::HasSubstr;

// With a single random case, so that what is found is the proof's doing.
CheckOptions proving(RankRange ranks, std::size_t rows = 4, Rules rules = Rules::nccl) {
  return {.ranks = std::move(ranks),
          .cases = 1,
          .rules = rules,
          .out = "",
          .exhaustive = true,
          .rows = rows};
}

template <class Code>
Scenario calls_of(Code code) {
  return Scenario("calls", [=](Comm& comm, const Shard&) { code(comm); }).result_on(ResultOn::none);
}

// ---- Small programs of messages and polls, and all that they can see by brute force ----

struct Step {
  enum class Kind : std::uint8_t { send, recv, wait, poll, barrier } kind;
  int peer = 0;  // for a wait or a poll, the step that it is for
  auto operator<=>(const Step&) const = default;
};
using Messages = std::vector<std::vector<Step>>;
using Seen = std::vector<std::vector<int>>;  // by rank and step: a sender, or a poll's answer

Messages generate_messages(std::uint64_t seed) {
  Rng rng(seed);
  Messages program(3 + rng.below(2));
  std::vector<std::vector<int>> late(program.size());
  const auto add = [&](std::size_t rank, Step step) {
    const auto index = static_cast<int>(program[rank].size());
    program[rank].push_back(step);
    if (rng.below(6) == 0) program[rank].push_back({Step::Kind::poll, index});
    rng.below(2) == 0 ? program[rank].push_back({Step::Kind::wait, index})
                      : late[rank].push_back(index);
  };
  for (int message = 0; message < 4; ++message) {
    const std::size_t to = rng.below(2);
    const std::size_t from = (to + 1 + rng.below(program.size() - 1)) % program.size();
    add(from, {Step::Kind::send, static_cast<int>(to)});
    add(to, {Step::Kind::recv, rng.below(5) == 0 ? static_cast<int>(from) : kAnySource});
    if (rng.below(8) != 0) continue;
    for (std::vector<Step>& steps : program) steps.push_back({Step::Kind::barrier});
  }
  for (std::size_t rank = 0; rank < program.size(); ++rank) {
    for (const int index : late[rank]) program[rank].push_back({Step::Kind::wait, index});
  }
  return program;
}

// Every order of every step and every delivery. It shares no code with the simulator.
class BruteForce {
 public:
  explicit BruteForce(const Messages& program) : program_(program) {
    State start{std::vector<std::size_t>(program.size()), {}};
    for (const std::vector<Step>& steps : program) start.seen.emplace_back(steps.size(), -1);
    visit(start);
  }

  std::set<Seen> outcomes;
  bool can_hang = false;

 private:
  struct State {
    std::vector<std::size_t> next;
    Seen seen;  // a send that is delivered has 0
    // NOLINTNEXTLINE(modernize-use-nullptr): the 0 is in what the compiler writes.
    auto operator<=>(const State&) const = default;
  };

  [[nodiscard]] std::ptrdiff_t barriers_of(std::size_t rank, std::size_t steps) const {
    const auto& own = program_[rank];
    return std::count(own.begin(), own.begin() + static_cast<int>(std::min(steps, own.size())),
                      Step{Step::Kind::barrier});
  }

  [[nodiscard]] int* oldest(State& state, std::size_t rank, Step::Kind kind,
                            std::size_t peer) const {
    for (std::size_t i = 0; i < state.next[rank]; ++i) {
      const Step step = program_[rank][i];
      if (step.kind == kind && state.seen[rank][i] < 0 &&
          (step.peer == static_cast<int>(peer) || step.peer == kAnySource))
        return &state.seen[rank][i];
    }
    return nullptr;
  }

  void add_steps(State state, std::size_t rank, std::vector<State>& after) const {
    const std::size_t at = state.next[rank]++;
    const Step step = program_[rank][at];
    const auto is_done = [&] { return state.seen[rank][static_cast<std::size_t>(step.peer)] >= 0; };
    for (std::size_t other = 0; step.kind == Step::Kind::barrier && other < program_.size();
         ++other) {
      if (barriers_of(other, state.next[other] + 1) <= barriers_of(rank, at)) return;
    }
    if (step.kind == Step::Kind::wait && !is_done()) return;
    if (step.kind != Step::Kind::poll) return after.push_back(state);
    for (int answer = 0; answer <= (is_done() ? 1 : 0); ++answer)
      after.emplace_back(state).seen[rank][at] = answer;
  }

  void visit(const State& state) {
    if (!visited_.insert(state).second) return;
    std::vector<State> after;
    bool has_ended = true;
    for (std::size_t rank = 0; rank < program_.size(); ++rank) {
      if (state.next[rank] < program_[rank].size()) add_steps(state, rank, after);
      has_ended &= state.next[rank] == program_[rank].size();
      for (std::size_t to = 0; to < 2; ++to) {
        State delivered = state;
        int* const send = oldest(delivered, rank, Step::Kind::send, to);
        int* const recv = oldest(delivered, to, Step::Kind::recv, rank);
        if (send == nullptr || recv == nullptr) continue;
        *send = 0;
        *recv = static_cast<int>(rank);
        after.push_back(std::move(delivered));
      }
    }
    if (has_ended) outcomes.insert(state.seen);
    can_hang |= !has_ended && after.empty();
    for (const State& next : after) visit(next);
  }

  const Messages& program_;
  std::set<State> visited_;
};

std::vector<int> run_messages(const Comm& comm, const std::vector<Step>& steps) {
  std::vector<int> seen(steps.size(), -1);
  const int own = comm.rank();
  std::vector<Work> works(steps.size());
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const auto [kind, peer] = steps[i];
    if (kind == Step::Kind::send) seen[i] = 0;
    if (kind == Step::Kind::send) works[i] = comm.async().send(own, peer);
    if (kind == Step::Kind::recv) works[i] = comm.async().recv(seen[i], peer);
    if (kind == Step::Kind::wait) works[static_cast<std::size_t>(peer)].wait();
    if (kind == Step::Kind::poll) seen[i] = works[static_cast<std::size_t>(peer)].test() ? 1 : 0;
    if (kind == Step::Kind::barrier) comm.barrier();
  }
  return seen;
}

TEST(Proof, ItsSchedulesGiveTheSameOutcomesAsBruteForce) {
  int hanging = 0;
  int racing = 0;
  for (std::uint64_t seed = 0; seed < test::quick_or_full(60U, 5000U); ++seed) {
    const Messages program = generate_messages(seed);
    const BruteForce expected(program);
    std::set<Seen> outcomes;
    Seen latest(program.size());
    const auto code = [&](Comm& comm) {
      const auto rank = static_cast<std::size_t>(comm.rank());
      latest[rank] = run_messages(comm, program[rank]);
      comm.barrier();
      outcomes.insert(latest);
    };
    const Outcome outcome =
        check(calls_of(code), proving(static_cast<int>(program.size()), 4, Rules::gloo));
    ASSERT_EQ(outcome.verdict, expected.can_hang ? Verdict::finding : Verdict::clean)
        << seed << outcome;
    hanging += expected.can_hang ? 1 : 0;
    racing += !expected.can_hang && outcomes.size() > 2 ? 1 : 0;
    if (!expected.can_hang) {
      ASSERT_EQ(outcomes, expected.outcomes) << seed;
    }
  }
  EXPECT_GT(hanging, 5);
  EXPECT_GT(racing, 10);
}

// Ranks 0 and 1 each take a message from two others, in any order.
int gather_from_anyone(const Comm& comm) {
  int first = comm.rank();
  int second = 0;
  if (comm.rank() > 1) comm.send(first, comm.rank() % 2);
  if (comm.rank() > 1) return 0;
  comm.recv(first, kAnySource);
  comm.recv(second, kAnySource);
  return first;
}

TEST(Proof, OrdersThatCannotMatterAreRunOnce) {
  const auto schedules = [](auto code) {
    return check(calls_of(code), proving(6, 4, Rules::gloo)).coverage.value().schedules;
  };
  const auto sum = [](double own) {
    return [=](Comm& comm) {
      double total = own * comm.rank();
      comm.all_reduce(total);
    };
  };
  EXPECT_EQ(schedules(sum(0.5)), 1U);
  EXPECT_EQ(schedules(sum(0.1)), 6U);  // which rounds, so that any rank may start it
  EXPECT_EQ(schedules(gather_from_anyone), 2U * 2);
}

using ProofFile = test::FolderTest;

TEST_F(ProofFile, HoldsTheScheduleThatFailed) {
  const Scenario scenario = calls_of([](Comm& comm) {
    double failed = 0;
    for (int i = 0; i < 5; ++i) {
      Work work = comm.async().barrier();
      failed = 2 * failed + (work.test() ? 0 : 1);
    }
    if (comm.rank() == 1 && failed == 0b10110) throw Error("unlucky");
  });
  CheckOptions options = proving(2);
  options.out = folder;
  const Outcome found = check(scenario, options);
  ASSERT_THAT(found, HasFinding(FindingKind::rank_error));
  EXPECT_EQ(replay(scenario, found.case_file).trace_hash, found.trace_hash);
  EXPECT_THAT(replay(scenario, found.case_file), HasFinding(FindingKind::rank_error));
}

// Its total is wrong in one layout alone.
Scenario wrong_only_with(const std::vector<std::vector<std::size_t>>& layout) {
  const auto body = [=](Comm& comm, const Shard& shard) {
    std::vector<std::size_t> sizes;
    std::array<double, 2> totals{};
    for (const Batch& batch : shard) {
      sizes.push_back(batch.size());
      for (const double x : batch.column<double>("x")) totals[0] += x;
    }
    const auto rank = static_cast<std::size_t>(comm.rank());
    totals[1] = comm.size() == std::ssize(layout) && sizes == layout[rank] ? 0 : 1;
    comm.all_reduce(totals);
    return totals[1] == 0 ? 0 : totals[0];
  };
  return Scenario("needle", body).column("x", floats(0, 1));
}

TEST(Proof, FindsAFaultThatShowsInExactlyOneLayout) {
  using Layout = std::vector<std::vector<std::size_t>>;
  for (const Layout& layout : {Layout{{1, 2}, {}, {1}}, Layout{{}, {1, 1, 1, 1}},
                               Layout{{}, {}, {1}}, Layout{{0, 1}, {0}, {1, 0}}}) {
    const Outcome outcome = check(wrong_only_with(layout), proving({1, 3}));
    EXPECT_THAT(outcome, HasFinding(FindingKind::wrong_result));
    EXPECT_EQ(outcome.shards, layout);
    EXPECT_FALSE(outcome.exhaustive.value().complete);
  }
  EXPECT_THAT(to_json(check(wrong_only_with({{1, 2}, {}, {1}}), proving({1, 3}, 3))),
              HasSubstr(R"("exhaustive": {"complete":true,"ranks":3,"rows":3})"));
}

TEST(Proof, IsNotClaimedPastAnAllowedErrorOrForRowsThatTheCodeRefuses) {
  CheckOptions options = proving(2, 2);
  options.allow = {"wrong_result"};
  const Outcome allowed = check(wrong_only_with({{1}, {1}}), options);
  EXPECT_THAT(allowed, IsClean());
  EXPECT_FALSE(allowed.exhaustive.value().complete);
  const auto takes_few = [](Comm& comm, const Shard& shard) {
    auto rows = static_cast<std::int64_t>(shard.rows());
    comm.all_reduce(rows);
    return rows < 3 ? rows : throw Error("too many");
  };
  EXPECT_THAT(undecided_for(check(Scenario("few", takes_few).column("x", bools()), proving(2, 3))),
              HasSubstr("no case of 3 rows"));
}

TEST(Proof, IsNotClaimedWithoutTheTimeOrForCodeThatIsNotDeterministic) {
  CheckOptions hurried = proving({1, 3});
  hurried.time_s = 1e-9;
  int runs = 0;
  const Scenario counts_runs = Scenario("counts", [&](Comm& comm, const Shard&) {
                                 comm.barrier();
                                 return ++runs;
                               }).result_on(ResultOn::none);
  int holder = 0;
  const Scenario shares_state = Scenario("shares", [&](Comm& comm, const Shard&) {
                                  holder = comm.rank();
                                  comm.barrier();
                                  return holder;
                                }).result_on(ResultOn::none);
  for (const auto& [outcome, reason] :
       {std::pair(check(api::find_scenario("mean_dtype").fixed_twin(), hurried), "time ran out"),
        std::pair(check(counts_runs, proving(2)), "not deterministic"),
        std::pair(check(shares_state, proving(2)), "not deterministic")}) {
    EXPECT_THAT(undecided_for(outcome), HasSubstr(reason));
    EXPECT_FALSE(outcome.exhaustive.value().complete);
  }
}

}  // namespace
}  // namespace ranksim
