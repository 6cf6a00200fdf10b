#pragma once

#include <fmt/format.h>

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <variant>

#include "sim/hosts/server/protocol.hpp"
#include "sim/model/world.hpp"
#include "sim/os/socket.hpp"
#include "sim/report/stacks.hpp"

namespace ranksim::server {

// A request that cannot be answered yet.
struct Pause {
  // Tried whenever no thread is ready. Without it, the thread stays put until the run is over.
  std::function<std::optional<Answer>()> attempt{};

  // The run is over, and the World is to be told what the thread waits for.
  std::function<void()> give_up{};

  // After this long on the ranks' clock, the thread gets an empty answer.
  std::optional<double> timeout_s{};

  // It gets an empty answer as soon as all others have had their turn, and is likely to ask again.
  bool polls = false;
  bool is_free = false;  // such a poll moves the ranks' clock only for the sake of a sleeper
};

using Response = std::variant<Answer, Pause>;

// Who is asking.
struct Asker {
  const os::Socket& socket;
  Rank rank;
  double now_s = 0;  // on the ranks' clock
};

// Why a run is undecided, with `who` as in "rank 3".
[[nodiscard]] inline std::string describe_lack(std::string_view who, const Unsupported& lack) {
  const std::string where = report::location_of(lack.stack);
  return fmt::format("{}{}{} used what is not modelled: {}", who, where.empty() ? "" : " at ",
                     where, lack.what);
}

// Gives calls their sites, whose strings must outlive the World.
class Sites {
 public:
  Site of(const Stack& stack) {
    const Frame* const frame = model::own_frame(stack);
    if (frame == nullptr) return {};
    return {keep(frame->file), keep(frame->function), frame->line};
  }

 private:
  const char* keep(const std::string& text) { return texts_.insert(text).first->c_str(); }

  std::set<std::string> texts_;
};

}  // namespace ranksim::server
