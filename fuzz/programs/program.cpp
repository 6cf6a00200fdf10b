#include "fuzz/programs/program.hpp"

#include <algorithm>
#include <numeric>

#include "sim/model/numeric/elements.hpp"
#include "sim/model/validate.hpp"

namespace ranksim::fuzz {
namespace {

using model::CallKind;
using Mode = Program::Mode;
using Step = Program::Step;

// Every rank takes its steps in one global order, which is what makes the program legal.
class Generator {
 public:
  Generator(std::uint64_t seed, int ranks, const ProgramLimits& limits)
      : rng_(seed), limits_(limits) {
    program_.steps.resize(static_cast<std::size_t>(ranks));
    std::vector<int> world(static_cast<std::size_t>(ranks));
    std::iota(world.begin(), world.end(), 0);
    program_.groups.push_back(world);
    for (int more = below(3); more > 0; --more) {
      std::vector<int> members = world;
      std::erase_if(members, [&](int) { return below(3) == 0; });
      if (!members.empty()) program_.groups.push_back(members);
    }
  }

  Program generate() {
    for (int bracket = 1 + below(8); bracket > 0; --bracket) {
      const auto mode = static_cast<Mode>(below(3));
      for (int calls = mode == Mode::grouped ? 1 + below(3) : 1; calls > 0; --calls) {
        add_call(mode, bracket);
      }
    }
    return std::move(program_);
  }

 private:
  int below(std::size_t bound) { return static_cast<int>(rng_.below(bound)); }

  [[nodiscard]] bool is_legal(const Step& step) const {
    // Gloo's sum of bools is no bool, and an average of fp8 is mostly rounding.
    const bool odd =
        model::reduces(step.kind) && ((step.dtype == DType::boolean && step.op == Op::sum) ||
                                      ((step.op == Op::avg || !limits_.fp8_reductions) &&
                                       is_floating(step.dtype) && size_of(step.dtype) == 1));
    return !odd &&
           std::all_of(limits_.rule_sets.begin(), limits_.rule_sets.end(), [&](Rules rules) {
             return model::reduces(step.kind) ? model::can_reduce(rules, step.dtype, step.op)
                                              : model::can_carry(rules, step.dtype);
           });
  }

  void add_call(Mode mode, int bracket) {
    Step step;
    step.id = next_id_++;
    step.mode = mode;
    step.bracket = bracket;
    step.group = rng_.below(program_.groups.size());
    const std::vector<int>& members = program_.groups[step.group];
    step.kind = static_cast<CallKind>(below(static_cast<std::size_t>(CallKind::barrier) + 1));
    if (step.kind == CallKind::reduce_scatter && !limits_.reduce_scatter)
      step.kind = CallKind::all_reduce;
    step.count = below(8) == 0 ? rng_.below(2) * 300 : 1 + rng_.below(5);
    do {
      step.dtype = static_cast<DType>(below(model::kDTypeCount));
      if (model::reduces(step.kind))
        step.op = static_cast<Op>(below(static_cast<std::size_t>(Op::bit_xor) + 1));
    } while (!is_legal(step));

    if (model::is_p2p(step.kind)) return add_messages(step, members);
    if (model::has_root(step.kind)) step.peer = below(members.size());
    const bool uneven = step.kind == CallKind::all_to_all && below(2) == 0;
    const std::uint64_t splits_seed = rng_.next();
    for (std::size_t member = 0; member < members.size(); ++member) {
      Step& mine = steps_of(members[member]).emplace_back(step);
      for (std::size_t other = 0; uneven && other < members.size(); ++other) {
        mine.splits.send.push_back(Rng(splits_seed, member * members.size() + other).below(4));
        mine.splits.recv.push_back(Rng(splits_seed, other * members.size() + member).below(4));
      }
    }
  }

  // One message, or in grouped calls a ring in which everyone sends first.
  void add_messages(Step step, const std::vector<int>& members) {
    const auto size = static_cast<int>(members.size());
    if (size < 2) return;
    const int shift = 1 + below(members.size() - 1);
    const int only_sender = step.mode == Mode::grouped ? -1 : below(members.size());
    for (const CallKind kind : {CallKind::send, CallKind::recv}) {
      for (int sender = 0; sender < size; ++sender) {
        if (only_sender >= 0 && sender != only_sender) continue;
        const int receiver = (sender + shift) % size;
        step.kind = kind;
        step.peer = kind == CallKind::send ? receiver : sender;
        steps_of(members[static_cast<std::size_t>(kind == CallKind::send ? sender : receiver)])
            .push_back(step);
      }
    }
  }

  std::vector<Step>& steps_of(int rank) { return program_.steps[static_cast<std::size_t>(rank)]; }

  Rng rng_;
  ProgramLimits limits_;
  Program program_;
  int next_id_ = 0;
};

}  // namespace

Program generate_program(std::uint64_t seed, int ranks, const ProgramLimits& limits) {
  return Generator(seed, ranks, limits).generate();
}

// Small enough that sums and products over up to 8 ranks are exact in the step's dtype.
int input_value(const Step& step, int rank, std::size_t index) {
  Rng rng(static_cast<std::uint64_t>(step.id) << 32 | static_cast<std::uint64_t>(rank), index);
  const bool tiny =
      step.dtype == DType::boolean || (is_floating(step.dtype) && size_of(step.dtype) == 1);
  if (tiny || (step.op == Op::premul_sum && size_of(step.dtype) == 1))
    return static_cast<int>(rng.below(2));
  if (step.op == Op::prod) return rank < 6 ? 1 + static_cast<int>(rng.below(2)) : 1;
  return static_cast<int>(rng.below(model::reduces(step.kind) ? 15 : 100));
}

}  // namespace ranksim::fuzz
