#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <variant>

#include "sim/model/world.hpp"
#include "sim/process/protocol.hpp"
#include "sim/process/socket.hpp"

namespace ranksim::process {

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
  const Socket& socket;
  Rank rank;
};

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

}  // namespace ranksim::process
