#pragma once

#include <functional>
#include <stdexcept>

#include "sim/hosts/server/protocol.hpp"
#include "sim/os/socket.hpp"

namespace ranksim::server {

// One thread's line to the server. If the server goes away, the process is ended.
class Client {
 public:
  // The run ended while this thread waited. Every request throws it until the thread joins anew.
  struct Aborted : std::runtime_error {
    Aborted() : std::runtime_error("the run is over") {}
  };

  // Called while a request waits, when the server wants to know more.
  using Explain = std::function<Remarks(bool debug)>;

  explicit Client(const std::string& address) : socket_(os::Socket::connect(address)) {}

  // Blocks until it is this thread's turn again. The answer's writes are made by then.
  Answer ask(Request request, const Explain& explain = {});

  // For the requests that are not answered.
  void tell(const Request& request, int passed = -1) const { socket_.send(request, passed); }

  [[nodiscard]] double skipped_s() const { return skipped_s_; }

 private:
  os::Socket socket_;
  bool aborted_ = false;
  double skipped_s_ = 0;
};

}  // namespace ranksim::server
