#pragma once

#include <string>
#include <vector>

#include "sim/os/child.hpp"

namespace ranksim::os {

// A private view of all files. The processes that enter it see the real ones and one another's
// changes, which are kept in memory and go when the last of them has. The kernel does this, with
// overlays in a mount namespace, so it holds for code in any language.
class ScratchLayer {
 public:
  // What is written in a `shared` folder is real. `busy` folders are likely to be written in. All
  // paths are canonical. Throws std::runtime_error if this machine does not allow it.
  ScratchLayer(const std::vector<std::string>& shared, const std::vector<std::string>& busy);

  // The process that keeps it open.
  [[nodiscard]] pid_t holder() const { return holder_->pid(); }

  void close() { holder_.reset(); }

  // For a process that has one thread. It is then in the root folder.
  static void enter(pid_t holder);

 private:
  std::optional<Child> holder_;
};

}  // namespace ranksim::os
