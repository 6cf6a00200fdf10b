#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

namespace ranksim::test {

// Runs shell commands in a folder of its own.
class CommandTest : public ::testing::Test {
 protected:
  struct Ended {
    int exit_code;
    std::string out;
    std::string err;
  };

  void SetUp() override {
    std::string pattern = ::testing::TempDir() + "ranksim-test-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder = pattern;
  }
  void TearDown() override { std::filesystem::remove_all(folder); }

  // `ranksim` is the bundled runner, and `unruly` the one whose scenarios crash.
  Ended shell(const std::string& command) {
    write(".script", "ranksim() { '" RANKSIM_RUNNER
                     "' \"$@\"; }\nunruly() { '" RANKSIM_UNRULY_RUNNER "' \"$@\"; }\n" +
                         command + "\n");
    const int status =
        std::system(("cd '" + folder.string() + "' && bash .script >.out 2>.err").c_str());
    return {WEXITSTATUS(status), read(".out"), read(".err")};
  }

  [[nodiscard]] std::string read(const std::string& name) const {
    std::ostringstream text;
    text << std::ifstream(folder / name).rdbuf();
    return text.str();
  }

  void write(const std::string& name, const std::string& text) const {
    std::ofstream(folder / name) << text;
  }

  std::filesystem::path folder;
};

}  // namespace ranksim::test
