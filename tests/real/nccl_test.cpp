#include <gmock/gmock.h>

#include "tests/support/command.hpp"

namespace ranksim {
namespace {

class OnNccl : public test::CommandTest {
 protected:
  // Runs `validate` with these flags, unless the machine lacks the GPUs for it.
  void validate(const std::string& flags) {
    const Ended ended = shell("ranksim validate --backend nccl --random 100 " + flags);
    if (ended.exit_code == 3 && ended.err.empty())
      GTEST_SKIP() << ended.out.substr(ended.out.rfind("undecided"));
    EXPECT_EQ(ended.exit_code, 0) << ended.out << ended.err;
  }
};

TEST_F(OnNccl, OneRankAgrees) { validate("--ranks 1"); }
TEST_F(OnNccl, TwoGpusAgree) { validate("--ranks 2"); }

TEST_F(OnNccl, WithNoGpuItSaysWhatIsMissingAndExitsThree) {
  // A build with the back end gets as far as the driver only if every function was found.
  const char* missing =
      RANKSIM_HAS_NCCL != 0
          ? "undecided: (no GPU can be used: the NVIDIA driver|this machine shows no GPU)"
          : "undecided: this build has no NCCL back end";
  for (const std::string command :
       {"run mean_dtype", "run mean_dtype --fixed --share-gpu", "validate"}) {
    const Ended ended = shell("CUDA_VISIBLE_DEVICES= ranksim " + command + " --backend nccl");
    EXPECT_EQ(ended.exit_code, 3);
    EXPECT_THAT(ended.out, ::testing::ContainsRegex(missing));
  }
}

TEST_F(OnNccl, TheRunnerNeedsNeitherLibraryToStart) {
  const Ended ended = shell("ldd \"$RANKSIM\"");
  EXPECT_THAT(ended.out, ::testing::HasSubstr("libc.so"));
  EXPECT_THAT(ended.out, ::testing::Not(::testing::ContainsRegex("libnccl|libcudart")));
}

TEST_F(OnNccl, UnderALauncherEveryProcessGivesUpTogether) {
  const Ended ended = shell(
      "for r in 0 1; do (CUDA_VISIBLE_DEVICES= RANK=$r WORLD_SIZE=2 ranksim validate --backend "
      "nccl; echo $? >&2) & done; wait");
  EXPECT_EQ(ended.err, "3\n3\n");
  EXPECT_THAT(ended.out, ::testing::StartsWith("undecided: on rank 0, "));
}

}  // namespace
}  // namespace ranksim
