#include "sim/report/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "ranksim/gtest.hpp"
#include "sim/report/printable.hpp"

namespace ranksim {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TEST(Text, ShowsEachSideWithItsRanksDataAndLine) {
  const Site site{"metrics/mean.cpp", "compute", 31};
  const Outcome outcome = run(5, [&](Comm& comm) {
    Tensor packed = Tensor::zeros({2}, comm.rank() == 1 ? DType::float32 : DType::float64);
    comm.all_reduce(packed, Op::sum, site);
  });
  EXPECT_EQ(to_text(outcome),
            R"(error: dtype mismatch in all_reduce (call 1 on group world) [dtype_mismatch]

  ranks  call            data        where
  0,2-4  all_reduce sum  float64[2]  metrics/mean.cpp:31
  1      all_reduce sum  float32[2]  metrics/mean.cpp:31

  On NCCL this is undefined: a hang, a crash or wrong numbers.
  Give the buffer one explicit dtype on every rank.

run: 5 ranks; seed 0, nccl rules
)");
}

TEST(Text, FitsOneScreenAtAnyScale) {
  const auto every_rank_differs = [](Comm& comm) {
    std::vector<char> data(static_cast<std::size_t>(comm.rank()));
    comm.all_reduce(data);
  };
  const auto one_long_cycle = [](Comm& comm) { comm.send(1, (comm.rank() + 1) % comm.size()); };
  const auto many_faults = [](Comm& comm) {
    Comm pair = comm.split(comm.rank() / 2).value();
    if (comm.rank() % 6 == 0) throw std::runtime_error(fmt::format("rank {}", comm.rank()));
    if (comm.rank() % 6 == 2) pair.barrier(Site{"many.cpp", "", comm.rank()});
    if (comm.rank() % 6 >= 4) pair.send(1, 1 - pair.rank());
    if (comm.rank() % 6 == 1) comm.barrier();
  };
  for (const Outcome& outcome :
       {run(2000, every_rank_differs), run(2000, one_long_cycle), run(2000, many_faults)}) {
    ASSERT_EQ(outcome.verdict, Verdict::finding);
    std::istringstream text(to_text(outcome));
    int lines = 0;
    for (std::string line; std::getline(text, line); ++lines) EXPECT_LE(line.size(), 160U) << line;
    EXPECT_LE(lines, 40) << outcome;
  }
}

TEST(Text, HasColourOnlyWhenAsked) {
  const Outcome outcome = run(1, [](Comm&) { throw Error("boom"); });
  EXPECT_THAT(report::render_text(outcome, true), HasSubstr("\x1b[1;31merror:\x1b[0m"));
  EXPECT_THAT(report::render_text(outcome, false), Not(HasSubstr("\x1b")));
}

TEST(Text, UsersTextCannotDriveTheTerminal) {
  const std::string text =
      to_text(run(2, [](Comm& comm) { comm.barrier(comm.rank() == 0 ? "\x1b[2J{}\r" : "größe"); }));
  EXPECT_THAT(text, HasSubstr(R"("\x1b[2J{}\x0d")"));
  EXPECT_THAT(text, HasSubstr("\"größe\""));
}

TEST(Printable, EscapesWhatIsNotPlainUtf8) {
  EXPECT_EQ(report::printable("a\nb\xff\xc3"), R"(a\nb\xff\xc3)");
  EXPECT_EQ(report::printable("\xc0\xaf"), R"(\xc0\xaf)");  // an overlong '/'
  EXPECT_EQ(report::printable("\xc2\x9b"), R"(\xc2\x9b)");  // a control character
  EXPECT_EQ(report::printable("é€😀", 2), "é€...");
}

}  // namespace
}  // namespace ranksim
