#include "sim/hosts/trace/logs/watchdog_messages.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "sim/hosts/trace/record/scanner.hpp"

namespace ranksim::trace {
namespace {

using Kind = Message::Kind;

// "E30904:11:52.107ProcessGroupNCCL.cpp:616" is from March 9.
void read_time(std::string_view text, Message& message) {
  Scanner scanner(text.substr(1));
  std::uint32_t start = 0;
  std::uint8_t minute = 0;
  std::uint8_t second = 0;
  if (!scanner.number(start) || !scanner.field(":", minute) || !scanner.field(":", second)) return;
  // The year is not printed, so it is taken for one that has no leap day.
  const std::chrono::sys_days date(std::chrono::year(1970) /
                                   std::chrono::month(start / 10000 % 13) /
                                   std::chrono::day(start / 100 % 100));
  const std::int64_t days = date.time_since_epoch().count();
  message.time_s = ((days * 24 + start % 100) * 60 + minute) * 60 + second;
}

// "Rank3", "PG1Rank3", "PG0(default_pg)Rank3", "PGID2PGGUID9(tp)Rank3" or "PGGUID9Rank3".
bool read_group(std::string_view text, Message& message) {
  const std::size_t rank_at = text.rfind("Rank");
  int member = 0;
  if (rank_at == std::string_view::npos || (rank_at != 0 && !text.starts_with("PG")) ||
      !Scanner(text.substr(rank_at)).field("Rank", member) || member < 0)
    return false;
  if (!message.member || rank_at != 0) message.member = member;
  if (rank_at == 0) return true;
  Scanner scanner(text.substr(2, rank_at - 2));
  message.has_local_group = !scanner.until("GUID");
  const auto name = scanner.until("(");
  message.group = name.value_or(scanner.rest());
  if (name) message.description = scanner.until(")").value_or("");
  return true;
}

// Goes back over the brackets that PyTorch put before a message. A launcher's own are not heeded,
// since they may count nodes or the ranks of one node.
void read_prefixes(std::string_view before, Message& message) {
  constexpr std::size_t kLongestOpening = 260;
  for (bool is_first = true;; is_first = false) {
    const std::size_t close = before.rfind(']');
    const std::size_t open = before.substr(0, close).rfind('[');
    if (close == std::string_view::npos || open == std::string_view::npos) return;
    const std::string_view gap = before.substr(close + 1);
    const bool is_echo =
        contains(gap, "xception:") || contains(gap, "Error:") || gap.ends_with("what():");
    message.is_echo |= is_echo;
    if (gap.size() > kLongestOpening || (!is_first && !is_echo && gap.size() > 1)) return;
    const std::string_view inside = before.substr(open + 1, close - open - 1);
    if (Rank rank = 0; Scanner(inside).field("rank", rank)) {
      if (rank >= 0 && !gap.ends_with("what():")) message.rank = rank;
      return;
    }
    if (contains(inside, ".cpp:")) {
      read_time(inside, message);
    } else if (!read_group(inside, message) && !contains(inside, ".cc:")) {
      return;
    }
    before = before.substr(0, open);
  }
}

// A rank whose message is garbled has timed out all the same.
bool read_timeout(std::string_view before, Scanner after, Message& message) {
  Message call = message;
  if (after.field("SeqNum=", call.turn)) after.skip(",");
  const auto operation = after.skip("OpType=") ? after.until(",", 40) : std::nullopt;
  std::uint64_t in = 0;
  std::uint64_t out = 0;
  const bool has_sizes =
      after.field("NumelIn=", in) && after.field(",NumelOut=", out) && after.skip(",");
  if (after.skip("TensorShape=")) after.until("],", 100);
  if (operation && after.field("Timeout(ms)=", call.timeout_ms) && after.skip(")")) {
    call.operation = *operation;
    if (has_sizes && in <= INT64_MAX && out <= INT64_MAX)
      std::tie(call.elements_in, call.elements_out) = std::pair(in, out);
    after.field("ranfor", call.ran_ms);
    message = std::move(call);
  }
  return before.ends_with("timeout:") || after.skip("timedout");
}

// A message with no word of its call, from Gloo or from the NCCL back end of torch 2.16.
bool read_bare_timeout(std::string_view /*before*/, Scanner after, Message& message) {
  return after.number(message.timeout_ms) && after.skip("ms");
}

bool read_gloo_timeout(std::string_view before, Scanner after, Message& message) {
  message.library = Rules::gloo;
  return read_bare_timeout(before, after, message);
}

bool read_progress(std::string_view before, Scanner after, Message& message) {
  const std::string_view opening = before.substr(before.rfind(']') + 1);
  for (const std::string_view words : {"watchdogatwork:", "sequenceid:", "TimeoutatNCCLwork:"}) {
    if (Scanner scanner(opening); scanner.until(words) && scanner.number(message.turn)) {
      message.kind = Kind::failure;
      if (std::uint64_t last = 0; after.until("work:", 4) && after.number(last) && after.skip(","))
        message.last_enqueued = last;
      // Only torch 2.3, which has this wording alone, numbers its groups locally.
      message.has_local_group &= words.starts_with("Timeout");
      return true;
    }
  }
  std::int64_t enqueued = 0;
  std::int64_t finished = 0;
  if (!contains(opening, "Receiveda") || !after.field("NCCLwork:", enqueued) ||
      !after.field(",lastcompletedNCCLwork:", finished) || !after.skip("."))
    return false;
  message.kind = Kind::signal;
  message.turn = static_cast<std::uint64_t>(std::max<std::int64_t>(enqueued, 0));
  message.finished_turn = static_cast<std::uint64_t>(std::max<std::int64_t>(finished, 0));
  return true;
}

bool read_creation(std::string_view /*before*/, Scanner after, Message& message) {
  message.kind = Kind::creation;
  return after.field(":size:", message.group_size) && after.skip(",") && message.group_size > 0;
}

struct Wording {
  std::string_view words;
  bool (*read)(std::string_view before, Scanner after, Message& message);
};

constexpr Wording kWordings[]{{"WorkNCCL(", read_timeout},
                              {"astenqueued", read_progress},
                              {"NCCLinitializationoptions", read_creation},
                              {"Timedoutwaiting", read_gloo_timeout},
                              {"Operationtimedoutafter", read_bare_timeout}};

// "[rank5]:[TC][rank=1][name=3]"
std::string_view without_nccl2_prefixes(std::string_view before) {
  constexpr std::size_t kLongest = 120;
  if (!before.ends_with(']')) return before;
  return before.substr(
      0, before.find("[TC][rank=", before.size() - std::min(before.size(), kLongest)));
}

}  // namespace

std::vector<Message> find_messages(std::string_view text, std::size_t from, std::size_t to) {
  std::vector<Message> messages;
  for (const auto& [words, read] : kWordings) {
    for (std::size_t at = from; at < to; ++at) {
      const void* const found =
          memmem(text.data() + at, text.size() - at, words.data(), words.size());
      if (found == nullptr) break;
      at = static_cast<std::size_t>(static_cast<const char*>(found) - text.data());
      if (at >= to) break;
      const std::size_t start = at - std::min(at, kLongestMessage);
      const std::string_view before = text.substr(start, at - start);
      Message message;
      message.place.offset = at;
      read_prefixes(without_nccl2_prefixes(before), message);
      if (read(before, Scanner(text.substr(at + words.size(), kLongestMessage / 2)), message))
        messages.push_back(std::move(message));
    }
  }
  std::ranges::sort(messages, {}, &Message::place);
  return messages;
}

}  // namespace ranksim::trace
