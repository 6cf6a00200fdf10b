#pragma once

#include <sys/wait.h>

#include "tests/support/folder.hpp"

namespace ranksim::test {

// Runs shell commands in a folder of its own.
class CommandTest : public FolderTest {
 protected:
  struct Ended {
    int exit_code;
    std::string out;
    std::string err;
  };

  // `ranksim` is the bundled runner, `unruly` the one whose scenarios crash, and `fickle` the one
  // whose scenarios misbehave only on a real back end. The same names in capitals are their paths.
  Ended shell(const std::string& command) {
    write(".script", "RANKSIM='" RANKSIM_RUNNER "' UNRULY='" RANKSIM_UNRULY_RUNNER
                     "' FICKLE='" RANKSIM_FICKLE_RUNNER R"('
ranksim() { "$RANKSIM" "$@"; }
unruly() { "$UNRULY" "$@"; }
fickle() { "$FICKLE" "$@"; }
)" + command + "\n");
    const int status =
        std::system(("cd '" + folder.string() + "' && bash .script >.out 2>.err").c_str());
    return {WEXITSTATUS(status), read(".out"), read(".err")};
  }
};

}  // namespace ranksim::test
