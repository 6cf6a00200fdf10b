#include "fuzz/progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

namespace ranksim::fuzz {
namespace {

constexpr std::chrono::milliseconds kOnTerminalEvery(100);
constexpr std::chrono::seconds kInLogAfter(10);
constexpr std::chrono::seconds kInLogEvery(30);
constexpr std::string_view kClearLine = "\r\x1b[K";

}  // namespace

Progress::Progress(int descriptor)
    : descriptor_(descriptor),
      on_terminal_(isatty(descriptor) != 0),
      due_(start_ + (on_terminal_ ? kOnTerminalEvery : kInLogAfter)) {}

void Progress::show_cases(std::uint64_t done, std::uint64_t total) {
  if (!is_due()) return;
  const double seconds = std::chrono::duration<double>(Clock::now() - start_).count();
  if (total != 0) done = std::min(done, total);
  show(fmt::format("{}{} cases in {:.0f} s, {:.0f} a second", done,
                   total == 0 ? "" : fmt::format(" of {}", total), seconds,
                   static_cast<double>(done) / seconds));
}

void Progress::show(std::string_view text) {
  if (!is_due()) return;
  due_ = Clock::now() + (on_terminal_ ? kOnTerminalEvery : kInLogEvery);
  has_line_ = on_terminal_;
  write(on_terminal_ ? fmt::format("{}{}", kClearLine, text) : fmt::format("ranksim: {}\n", text));
}

void Progress::clear() {
  if (std::exchange(has_line_, false)) write(kClearLine);
}

void Progress::write(std::string_view text) const {
  [[maybe_unused]] const auto written = ::write(descriptor_, text.data(), text.size());
}

}  // namespace ranksim::fuzz
