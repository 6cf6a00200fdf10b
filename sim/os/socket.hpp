#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <utility>

#include "sim/os/descriptor.hpp"
#include "sim/os/wire.hpp"

namespace ranksim::os {

// A Unix socket that carries whole messages. Its address is abstract, so it leaves no file behind
// and cannot be reached from another machine.
class Socket {
 public:
  Socket() = default;

  static Socket listen();  // at an address that the kernel chooses
  static Socket connect(const std::string& address);

  // Nothing if the peer belongs to another user.
  [[nodiscard]] std::optional<Socket> accept() const;

  [[nodiscard]] std::string address() const;
  [[nodiscard]] pid_t peer() const;
  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] bool readable_within(std::chrono::milliseconds most) const;

  // Returns false if the peer is gone. A copy of `passed` goes along.
  template <class Message>
  bool send(const Message& message, int passed = -1) const {
    std::string bytes(sizeof(std::size_t), '\0');
    wire::write(bytes, message);
    return send_frame(bytes, passed);
  }

  // Nothing if the peer is gone.
  template <class Message>
  std::optional<Message> receive(Descriptor* passed = nullptr) const {
    std::string bytes;
    if (!receive_frame(bytes, passed)) return {};
    return wire::unpack<Message>(bytes);
  }

 private:
  explicit Socket(Descriptor fd) : fd_(std::move(fd)) {}

  bool send_frame(std::string& frame, int passed) const;
  bool receive_frame(std::string& bytes, Descriptor* passed) const;

  Descriptor fd_;
};

}  // namespace ranksim::os
