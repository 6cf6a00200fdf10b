#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "sim/api/outcome_fields.hpp"
#include "sim/model/call.hpp"

// What the ranks of a script tell of themselves, besides their calls.
// python/ranksim/_rank/observations.py has a tuple for each, of the same name and in this order.
namespace ranksim::watch {

using model::Rank;
using Stack = std::vector<Frame>;
using Digest = std::uint64_t;

// ---- In every run ----

struct FileUse {
  enum class Kind : std::uint8_t {
    read,
    test,
    list,     // of a folder
    write,    // in place, so that others can see it unfinished
    replace,  // at one stroke: it is renamed, linked or removed
    make_folder,
    lock,
  };

  Kind kind = Kind::read;
  std::string path;
  bool polls = false;  // it is in a loop that waits
  Stack stack;
};

struct Slept {
  double seconds = 0;
  Stack stack;
};

// Two tensors in a call's list of outputs share memory.
struct AliasedOutputs {
  std::string call;
  int first = 0;
  int second = 0;
  Stack stack;
};

// Parameters of which each of these ranks holds a copy.
struct Replicas {
  int id = 0;  // this rank's number for them
  std::vector<Rank> ranks;
  bool is_ddp = false;  // or else a device mesh holds them
  std::vector<std::string> parameters;
  std::vector<std::string> buffers;
  Stack stack;
};

// An optimizer's step on them, by parameter. Their state at the end has only `before`.
struct ReplicaStep {
  int id = 0;
  std::vector<Digest> before;
  std::vector<Digest> gradients;
  std::vector<Digest> after;
  std::vector<double> rates;
  Stack stack;
};

// These ranks average their gradients.
struct Averaging {
  std::vector<Rank> ranks;
};

// One time through a DataLoader, or its start if that is long.
struct Pass {
  std::string origin;  // equal for loaders that were made on the same lines
  int loader = 0;      // among those
  int turn = 0;        // of that loader
  Stack made_at;
  Digest dataset = 0;             // tells this rank's datasets apart
  Digest subset = 0;              // of the indices by which it is a part of another
  std::int64_t dataset_size = 0;  // -1 for a stream
  std::uint64_t batch_size = 0;
  bool is_split =
      false;  // by a DistributedSampler, so that all ranks are meant to have one dataset
  bool shuffles = false;
  bool trains = false;  // its batches fed a backward pass
  bool is_complete = false;
  std::uint64_t began_at = 0;  // how many batches the rank had drawn before
  Digest entered = 0;          // the first of its data that met a parameter
  std::vector<std::int64_t> indices;
  std::vector<Digest> samples;
};

// ---- In the runs of a comparison ----

// A line of rank 0's output.
struct Printed {
  std::string text;
  bool is_expected = false;
  std::uint64_t batches = 0;  // drawn so far
  bool is_midway = false;     // through a loader that does not train
  Stack stack;
};

// A call of rank 0 that is for neither gradients nor parameters, or a file that rank 1 saves.
struct Exchange {
  std::string call;
  Digest given = 0;
  Digest lineage = 0;          // of the shapes that its input was computed from
  std::vector<double> input;   // its first few elements
  std::vector<double> output;  // the same
  Stack stack;
};

// A rank reduced a tensor, and then never used it.
struct UnusedResult {
  std::string call;
  Digest given = 0;
  std::string made;  // words that follow "was made"
  Stack stack;
};

// Rank 0's parameters after a step.
struct Stepped {
  Digest parameters = 0;
};

// What may set a rank's numbers apart, as of the end of its run.
struct Circumstances {
  Digest draws = 0;       // of the random numbers that the script drew; 0 for none
  Digest late_draws = 0;  // of those between the start of a pass or a backward one, and an exchange
  Stack drawn_at;
  Digest statistics = 0;        // that BatchNorm evaluated with; 0 for none
  double epsilon = 0;           // of the coarsest floats that it computed with
  bool trains_by_hand = false;  // it went backward several times, with no optimizer
};

// What went into one rank's gradients in one step.
struct StepInputs {
  Rank rank = 0;
  std::string entry;            // the place where data first met a parameter
  std::vector<double> moments;  // of that data: its count, its sum, and the sum of its squares
  Digest generators = 0;        // their state, if anything was drawn
  bool normalizes_locally = false;
  bool is_joining = false;
  bool is_lossy = false;  // its gradients are compressed, or kept local, on purpose
  double loss = 0;        // the sum of those that it went backward from
  Stack backward;
};

// A parameter's gradient, or a piece of it, on the rank where it is furthest from the one rank's.
// All numbers but the product are Euclidean norms.
struct GradientGap {
  std::string parameter;
  Rank rank = 0;
  int holders = 1;
  double expected = 0;
  double got = 0;
  double product = 0;
  double gap = 0;
  double gap_of_sum = 0;  // over the holders
  double gap_of_mean = 0;
};

// From the one rank: its step, beside the same step of the many.
struct ComparedStep {
  std::vector<StepInputs> many;  // of the ranks that took it
  bool all_took_it = false;
  StepInputs one;
  bool had_same_batches = false;  // from loaders that are replayed
  std::string odd_parameter;      // one that the two sides began it with different values of
  std::string odd_copy;           // one that ranks hold different values of, with one gradient
  std::string unplaced;           // a parameter that has no counterpart
  std::string odd_buffer;         // one that differs between rank 0 and the one rank
  std::vector<GradientGap> gaps;
  double epsilon = 0;
  Stack stack;
};

using Observation =
    std::variant<FileUse, Slept, AliasedOutputs, Replicas, ReplicaStep, Averaging, Pass, Printed,
                 Exchange, UnusedResult, Stepped, Circumstances, ComparedStep>;

RANKSIM_FIELDS(FileUse, kind, path, polls, stack)
RANKSIM_FIELDS(Slept, seconds, stack)
RANKSIM_FIELDS(AliasedOutputs, call, first, second, stack)
RANKSIM_FIELDS(Replicas, id, ranks, is_ddp, parameters, buffers, stack)
RANKSIM_FIELDS(ReplicaStep, id, before, gradients, after, rates, stack)
RANKSIM_FIELDS(Averaging, ranks)
RANKSIM_FIELDS(Pass, origin, loader, turn, made_at, dataset, subset, dataset_size, batch_size,
               is_split, shuffles, trains, is_complete, began_at, entered, indices, samples)
RANKSIM_FIELDS(Printed, text, is_expected, batches, is_midway, stack)
RANKSIM_FIELDS(Exchange, call, given, lineage, input, output, stack)
RANKSIM_FIELDS(UnusedResult, call, given, made, stack)
RANKSIM_FIELDS(Stepped, parameters)
RANKSIM_FIELDS(Circumstances, draws, late_draws, drawn_at, statistics, epsilon, trains_by_hand)
RANKSIM_FIELDS(StepInputs, rank, entry, moments, generators, normalizes_locally, is_joining,
               is_lossy, loss, backward)
RANKSIM_FIELDS(GradientGap, parameter, rank, holders, expected, got, product, gap, gap_of_sum,
               gap_of_mean)
RANKSIM_FIELDS(ComparedStep, many, all_took_it, one, had_same_batches, odd_parameter, odd_copy,
               unplaced, odd_buffer, gaps, epsilon, stack)

// For findings about what ranks did outside their calls.
[[nodiscard]] inline Side side_at(std::vector<Rank> ranks, std::string note, Stack stack,
                                  std::string call = {}) {
  Side side;
  side.ranks = std::move(ranks);
  side.call = std::move(call);
  side.note = std::move(note);
  side.stack = std::move(stack);
  return side;
}

}  // namespace ranksim::watch
