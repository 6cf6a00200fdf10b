#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

namespace ranksim::fuzz {

// Tells how far a long search has come: on a terminal in one line that it keeps rewriting, and in a
// log with a line now and then. A short search prints nothing.
class Progress {
 public:
  explicit Progress(int descriptor);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  [[nodiscard]] bool is_due() const { return Clock::now() >= due_; }

  // Each does nothing until it is due. A total of 0 is not known.
  void show_cases(std::uint64_t done, std::uint64_t total);
  void show(std::string_view text);

  void clear();

 private:
  using Clock = std::chrono::steady_clock;

  void write(std::string_view text) const;

  int descriptor_;
  bool on_terminal_;
  bool has_line_ = false;
  Clock::time_point start_ = Clock::now();
  Clock::time_point due_;
};

}  // namespace ranksim::fuzz
