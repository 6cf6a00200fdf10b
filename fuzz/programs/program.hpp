#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ranksim/comm.hpp"
#include "sim/model/call.hpp"

namespace ranksim::fuzz {

// A generated distributed program, for testing the simulator and the real back ends themselves.
struct Program {
  enum class Mode : std::uint8_t { blocking, async, grouped };

  // One rank's part in one call.
  struct Step {
    int id = 0;  // shared by the steps that meet; also their tag
    model::CallKind kind = model::CallKind::barrier;
    std::size_t group = 0;
    DType dtype = DType::float32;
    Op op = Op::sum;
    std::size_t count = 0;  // of one rank's block
    int peer = 0;           // the root or the peer, within the group
    Splits splits;          // empty unless it is an uneven all_to_all
    Mode mode = Mode::blocking;
    int bracket = 0;  // grouped steps in a row with one bracket are one group of calls
  };

  std::vector<std::vector<int>> groups;  // ascending world ranks; the first is the world
  std::vector<std::vector<Step>> steps;  // by rank
};

struct ProgramLimits {
  std::span<const Rules> rule_sets;
  bool reduce_scatter = true;
  bool fp8_reductions = true;
};

// A program that is legal under each of the rule sets, and whose results are exact apart from
// averages of floats.
[[nodiscard]] Program generate_program(std::uint64_t seed, int ranks, const ProgramLimits& limits);

// Element `index` of what a world rank puts into a step.
[[nodiscard]] int input_value(const Program::Step& step, int rank, std::size_t index);

// Runs this rank's steps, and returns each one's output. A step with no output gives an empty one.
std::vector<Tensor> run_program(Comm& comm, const Program& program);

}  // namespace ranksim::fuzz
