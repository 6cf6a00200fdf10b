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

  // `ranksim` is the bundled runner, and `unruly` the one whose scenarios crash.
  Ended shell(const std::string& command) {
    write(".script", "ranksim() { '" RANKSIM_RUNNER
                     "' \"$@\"; }\nunruly() { '" RANKSIM_UNRULY_RUNNER "' \"$@\"; }\n" +
                         command + "\n");
    const int status =
        std::system(("cd '" + folder.string() + "' && bash .script >.out 2>.err").c_str());
    return {WEXITSTATUS(status), read(".out"), read(".err")};
  }
};

}  // namespace ranksim::test
