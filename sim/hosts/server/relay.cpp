#include "sim/hosts/server/relay.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "sim/os/spelling.hpp"

namespace ranksim::server {
namespace {

constexpr std::size_t kLongestHeldLine = 1 << 20;
constexpr int kMostReadsAtOnce = 64;  // so that a rank which never stops writing can be stopped

}  // namespace

Relay::Relay(Descriptor pipe, Rank rank, int stream)
    : pipe_(std::move(pipe)),
      prefix_(rank == kNoRank ? "" : fmt::format("[rank{}]: ", rank)),
      stream_(stream) {
  fcntl(pipe_.get(), F_SETFL, O_NONBLOCK);
}

bool Relay::drain() {
  std::array<char, 16384> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  for (int reads = 0; reads < kMostReadsAtOnce; ++reads) {
    const ssize_t got = read(pipe_.get(), buffer.data(), buffer.size());
    if (got < 0) return errno == EAGAIN || errno == EINTR;
    if (got == 0) {
      flush();
      return false;
    }
    held_.append(buffer.data(), static_cast<std::size_t>(got));
    for (std::size_t end = 0; (end = held_.find('\n')) != std::string::npos;) emit(end + 1);
    if (prefix_.empty()) emit(held_.size());
    if (held_.size() > kLongestHeldLine) flush();
  }
  return true;
}

void Relay::flush() {
  if (held_.empty() && !is_mid_line_) return;
  held_ += '\n';
  emit(held_.size());
}

void Relay::emit(std::size_t length) {
  const std::string_view line = std::string_view(held_).substr(0, length);
  if (!line.empty()) is_mid_line_ = !line.ends_with('\n');
  if (const std::string_view text = os::trimmed(line); !text.empty()) last_line_ = text;
  const std::string whole = (line.starts_with(prefix_) ? "" : prefix_) + std::string(line);
  if (stream_ > 0) static_cast<void>(os::write_all(stream_, whole));
  held_.erase(0, length);
}

}  // namespace ranksim::server
