#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace ranksim::os {

// The real time since it was made. Assign `{}` to start it again.
class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
};

// For polling: sleeps a little longer each time, up to a few milliseconds.
class Backoff {
 public:
  void pause() {
    std::this_thread::sleep_for(std::chrono::microseconds(microseconds_));
    microseconds_ = std::min(microseconds_ + microseconds_ / 4, 5000L);
  }

 private:
  long microseconds_ = 20;
};

}  // namespace ranksim::os
