#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace ranksim::os {

// Throws std::system_error, with errno, unless a system call succeeded.
inline void check_call(bool succeeded, const char* what) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), what);
}

[[nodiscard]] inline bool write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
  return true;
}

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }

  // Throws if `fd` is the -1 of a failed call.
  static Descriptor checked(int fd, const char* what) {
    check_call(fd >= 0, what);
    return Descriptor(fd);
  }

  [[nodiscard]] int get() const { return fd_; }

 private:
  int fd_ = -1;
};

// A file with no name, so that nothing is left behind. Children that are forked later share it.
class MemoryFile {
 public:
  [[nodiscard]] int fd() const { return fd_.get(); }

  [[nodiscard]] std::string content() const {
    std::string bytes(static_cast<std::size_t>(lseek(fd(), 0, SEEK_END)), '\0');
    check_call(pread(fd(), bytes.data(), bytes.size(), 0) == std::ssize(bytes), "cannot read back");
    return bytes;
  }

 private:
  Descriptor fd_ = Descriptor::checked(memfd_create("ranksim", MFD_CLOEXEC), "cannot make a file");
};

}  // namespace ranksim::os
