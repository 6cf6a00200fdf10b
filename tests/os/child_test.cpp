#include "sim/os/child.hpp"

#include <unistd.h>

#include <csignal>

#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

TEST(Child, ItsAnswerIsWhatItsWorkReturnedOrThrew) {
  const std::string long_answer(std::size_t{1} << 20, 'x');
  EXPECT_EQ(os::Child([&] { return std::string(long_answer); }).answer(), long_answer);
  os::Child refusing([]() -> std::string { throw InputError("no such file"); });
  EXPECT_THAT([&] { static_cast<void>(refusing.answer()); },
              ::testing::ThrowsMessage<InputError>("no such file"));
}

TEST(Child, OneThatDiesHasAStatusAndNoAnswer) {
  os::Child child([]() -> std::string { _exit(3); });
  EXPECT_EQ(child.answer(), std::nullopt);
  EXPECT_EQ(os::describe_exit(child.status().value_or(0)), "exited with status 3");
}

TEST(Child, OneThatNeverEndsGoesWithItsOwner) {
  pid_t pid = 0;
  {
    os::Child child([]() -> std::string {
      while (true) pause();
    });
    pid = child.pid();
    EXPECT_EQ(child.wait(0.01), std::nullopt);
  }
  EXPECT_EQ(kill(pid, 0), -1);
}

}  // namespace
}  // namespace ranksim::test
