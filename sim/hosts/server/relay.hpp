#pragma once

#include <string>

#include "sim/hosts/server/protocol.hpp"
#include "sim/os/socket.hpp"

namespace ranksim::server {

// Passes on what a rank writes to a pipe, a whole line at a time, with "[rank3]: " before each.
class Relay {
 public:
  // A negative stream drops the text. Without a rank there is no prefix.
  Relay(Descriptor pipe, Rank rank, int stream);

  // Takes all that is there. Returns false once the pipe has closed.
  bool drain();

  // Ends a line that was left open.
  void flush();

  [[nodiscard]] int fd() const { return pipe_.get(); }

  // The last line that was not blank.
  [[nodiscard]] const std::string& last_line() const { return last_line_; }

 private:
  void emit(std::size_t length);

  Descriptor pipe_;
  std::string prefix_;
  int stream_;
  std::string held_;
  bool is_mid_line_ = false;  // of what has been passed on
  std::string last_line_;
};

}  // namespace ranksim::server
