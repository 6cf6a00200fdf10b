#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ranksim/dtype.hpp"

namespace ranksim {

enum class FindingKind : std::uint8_t {
  rank_error,
  invalid_call,
  buffer_race,
  stalled,
  order_mismatch,
  group_mismatch,
  dtype_mismatch,
  count_mismatch,
  op_mismatch,
  root_mismatch,
  shape_mismatch,
  rng_desync,
  missing_rank,
  deadlock,
  wrong_result,
  numeric_loss,
  replica_drift,
  bad_sampling,
  file_race,
  timed_out,
  nondeterminism,
};

enum class Severity : std::uint8_t { error, warning };

// As spelled above.
[[nodiscard]] std::string_view name_of(FindingKind kind);
[[nodiscard]] std::string_view name_of(Severity severity);

struct Frame {
  std::string file;
  int line = 0;
  std::string function;
  std::string source{};  // the line's text, where it is known
  bool library = false;  // not in the user's own code

  friend bool operator==(const Frame&, const Frame&) = default;
};

// Ranks that agree with one another, and what they did. All ranks in a report are world ranks.
struct Side {
  std::vector<int> ranks;  // ascending
  std::string call;        // "all_reduce"; empty if they are in no call
  std::string arguments;   // "sum", "root 0", "to 1"
  std::string label;
  std::string group;
  std::optional<DType> dtype;
  std::vector<std::size_t> shape;
  std::string note;               // "returned", an exception's text, a value
  std::vector<Frame> stack;       // innermost first
  std::optional<int> waits_for;   // in a cycle of waits, the next rank
  std::size_t access_frames = 0;  // in a race, how many of them lead to the access, not the call
};

struct Finding {
  FindingKind kind = FindingKind::rank_error;
  Severity severity = Severity::error;
  std::string message;  // one line
  std::vector<Side> sides{};
  std::vector<std::string> notes{};  // what it would do to a real job, and how to mend it
  std::string deed{};                // of a rank's own fault: what it did, without who did it
};

}  // namespace ranksim
