#include "sim/os/files.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iterator>

#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

class Files : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(folder); }

  static std::string content_of(const std::filesystem::path& path) {
    std::ifstream file(path);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  const std::filesystem::path folder =
      testing::TempDir() + "ranksim-files-" + std::to_string(getpid());
};

TEST_F(Files, MakesTheFolderAndReplacesTheFileInOneStep) {
  const auto path = folder / "deep" / "report.json";
  os::write_file(path, "a longer first text");
  std::filesystem::create_hard_link(path, folder / "old");
  os::write_file(path, "second");
  EXPECT_EQ(content_of(path), "second");
  EXPECT_EQ(content_of(folder / "old"), "a longer first text");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / "deep"), {}), 1);
}

TEST_F(Files, WritesThroughALink) {
  os::write_file(folder / "target", "a longer first text");
  std::filesystem::create_symlink("target", folder / "link");
  os::write_file(folder / "link", "second");
  EXPECT_EQ(content_of(folder / "target"), "second");
}

TEST_F(Files, APathThatCannotBeWrittenIsAnInputError) {
  os::write_file(folder / "file", "");
  EXPECT_THROW(os::write_file(folder, "text"), InputError);
  EXPECT_THROW(os::write_file(folder / "file" / "below", "text"), InputError);
}

}  // namespace
}  // namespace ranksim::test
