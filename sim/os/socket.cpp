#include "sim/os/socket.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace ranksim::os {
namespace {

// An abstract address starts with a zero byte.
constexpr std::size_t kNameOffset = offsetof(sockaddr_un, sun_path) + 1;

Descriptor open_socket() {
  return Descriptor::checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0),
                             "cannot open a socket");
}

ucred peer_of(int fd) {
  ucred peer{};
  socklen_t size = sizeof peer;
  check_call(getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0,
             "cannot identify a process");
  return peer;
}

// One sendmsg or recvmsg, with room for a descriptor.
struct Envelope {
  Envelope(char* data, std::size_t size, bool with_descriptor) : part{data, size} {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    if (!with_descriptor) return;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }

  iovec part;
  msghdr header{};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
};

bool receive_exactly(int fd, char* data, std::size_t size, Descriptor* passed) {
  while (size != 0) {
    Envelope envelope(data, size, passed != nullptr);
    const ssize_t got = recvmsg(fd, &envelope.header, MSG_CMSG_CLOEXEC);
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) return false;
    if (const cmsghdr* const item = CMSG_FIRSTHDR(&envelope.header); item && passed) {
      int received = -1;
      std::memcpy(&received, CMSG_DATA(item), sizeof received);
      *passed = Descriptor(received);
    }
    data += got;
    size -= static_cast<std::size_t>(got);
  }
  return true;
}

}  // namespace

Socket Socket::listen() {
  Descriptor fd = open_socket();
  const sockaddr_un any{AF_UNIX, {}};
  check_call(bind(fd.get(), reinterpret_cast<const sockaddr*>(&any), sizeof any.sun_family) == 0 &&
                 ::listen(fd.get(), SOMAXCONN) == 0,
             "cannot listen for ranks");
  return Socket(std::move(fd));
}

Socket Socket::connect(const std::string& address) {
  Descriptor fd = open_socket();
  sockaddr_un target{AF_UNIX, {}};
  const std::size_t length = address.copy(&target.sun_path[1], sizeof target.sun_path - 1);
  int result = 0;
  do {
    result = ::connect(fd.get(), reinterpret_cast<const sockaddr*>(&target),
                       static_cast<socklen_t>(kNameOffset + length));
  } while (result != 0 && errno == EINTR);
  check_call(result == 0, "cannot reach the simulator");
  return Socket(std::move(fd));
}

std::optional<Socket> Socket::accept() const {
  Descriptor fd = Descriptor::checked(accept4(fd_.get(), nullptr, nullptr, SOCK_CLOEXEC),
                                      "cannot take on a rank");
  if (peer_of(fd.get()).uid != geteuid()) return {};
  return Socket(std::move(fd));
}

std::string Socket::address() const {
  sockaddr_un own{};
  socklen_t size = sizeof own;
  check_call(getsockname(fd_.get(), reinterpret_cast<sockaddr*>(&own), &size) == 0,
             "cannot name a socket");
  return {&own.sun_path[1], size - kNameOffset};
}

pid_t Socket::peer() const { return peer_of(fd_.get()).pid; }

bool Socket::readable_within(std::chrono::milliseconds most) const {
  pollfd watched{fd_.get(), POLLIN, 0};
  return poll(&watched, 1, static_cast<int>(most.count())) > 0;
}

bool Socket::send_frame(std::string& frame, int passed) const {
  const std::size_t size = frame.size() - sizeof size;
  std::memcpy(frame.data(), &size, sizeof size);
  for (std::size_t done = 0; done < frame.size();) {
    Envelope envelope(frame.data() + done, frame.size() - done, passed >= 0 && done == 0);
    if (cmsghdr* const item = CMSG_FIRSTHDR(&envelope.header)) {
      item->cmsg_level = SOL_SOCKET;
      item->cmsg_type = SCM_RIGHTS;
      item->cmsg_len = CMSG_LEN(sizeof passed);
      std::memcpy(CMSG_DATA(item), &passed, sizeof passed);
    }
    const ssize_t sent = sendmsg(fd_.get(), &envelope.header, MSG_NOSIGNAL);
    if (sent < 0 && errno == EINTR) continue;
    if (sent < 0) return false;
    done += static_cast<std::size_t>(sent);
  }
  return true;
}

bool Socket::receive_frame(std::string& bytes, Descriptor* passed) const {
  std::size_t size = 0;
  if (!receive_exactly(fd_.get(), reinterpret_cast<char*>(&size), sizeof size, passed))
    return false;
  bytes.resize(size);
  return receive_exactly(fd_.get(), bytes.data(), size, nullptr);
}

}  // namespace ranksim::os
