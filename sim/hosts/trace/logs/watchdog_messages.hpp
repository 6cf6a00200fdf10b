#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/hosts/trace/record/job.hpp"

namespace ranksim::trace {

// Where something stands in the logs. The offset counts squeezed text.
struct LogPlace {
  std::uint32_t file = 0;
  std::uint64_t offset = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): the 0 is in what the compiler writes.
  friend auto operator<=>(const LogPlace&, const LogPlace&) = default;
};

// One message of PyTorch's about a group. Releases differ in which fields they print.
struct Message {
  enum class Kind : std::uint8_t {
    timeout,
    failure,   // follows a timeout, and names its group
    signal,    // how far a rank had come in its first group when it was told to dump
    creation,  // of a group
  };

  Kind kind = Kind::timeout;
  Rules library = Rules::nccl;
  LogPlace place;
  std::optional<std::int64_t> time_s;  // from the start of a year
  std::optional<Rank> rank;
  std::optional<int> member;
  std::optional<std::string> group;
  std::string description;
  bool has_local_group = false;  // whose number may stand for another group on another rank
  bool is_echo = false;          // of an earlier message, inside an exception's text

  std::uint64_t turn = 0;  // of the call; for a signal, of the last that was enqueued
  std::string operation;   // "ALLREDUCE"
  std::optional<std::uint64_t> elements_in;
  std::optional<std::uint64_t> elements_out;
  std::uint64_t timeout_ms = 0;
  std::uint64_t ran_ms = 0;
  std::optional<std::uint64_t> last_enqueued;
  StackId stack = kNoStack;

  std::uint64_t finished_turn = 0;  // of a signal
  int group_size = 0;               // of a creation

  [[nodiscard]] bool is_on_world() const { return group == "0" || description == "default_pg"; }
};

// No message and its prefixes are longer than this, squeezed.
inline constexpr std::size_t kLongestMessage = 600;

// The messages in squeezed text that are recognised by words which start from `from` and before
// `to`, in their order. Their offsets are within the text.
[[nodiscard]] std::vector<Message> find_messages(std::string_view text, std::size_t from,
                                                 std::size_t to);

}  // namespace ranksim::trace
