#include <span>

#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

TEST(Validate, ABadCallIsBlamedOnItsRankAndThePeerIsOnlyBlocked) {
  // Rank 1 makes the call, on a buffer of four elements.
  struct Row {
    const char* problem;
    void (*call)(Comm&, std::span<int>);
    Rules rules = Rules::nccl;
  };
  using Span = std::span<int>;
  const Row rows[] = {
      {"root 2 in a group of 2", [](Comm& comm, Span data) { comm.broadcast(data, 2, at(9)); }},
      {"root -1", [](Comm& comm, Span data) { comm.reduce(data, -1, Op::sum, at(9)); }},
      {"premul_sum by 0.5",
       [](Comm& comm, Span data) { comm.all_reduce(data, premul_sum(0.5), at(9)); }},
      {"peer 2", [](Comm& comm, Span data) { comm.send(data, 2, at(9)); }},
      {"any source", [](Comm& comm, Span data) { comm.recv(data, kAnySource, at(9)); }},
      {"no partner", [](Comm& comm, Span data) { comm.send(data, 1, at(9)); }},
      {"peer -1", [](Comm& comm, Span data) { comm.send(data, -1, at(9)); }, Rules::gloo},
      {"itself", [](Comm& comm, Span data) { comm.send(data, 1, at(9)); }, Rules::gloo},
      {"negative tag",
       [](Comm& comm, Span data) {
         comm.send(data, {0, -1}, at(9));
       },
       Rules::gloo},
      {"do not carry",
       [](Comm& comm, Span) {
         unsigned value = 0;
         comm.broadcast(value, 0, at(9));
       },
       Rules::gloo},
      {"bit_or on int32", [](Comm& comm, Span data) { comm.all_reduce(data, Op::bit_or, at(9)); }},
      {"output of 4 elements where it needs 2",
       [](Comm& comm, Span data) { comm.all_gather(7, data, at(9)); }},
      {"input of 1 elements where it needs 8",
       [](Comm& comm, Span data) { comm.reduce_scatter(7, data, Op::sum, at(9)); }},
      {"of float32 with an output of int32",
       [](Comm& comm, Span data) { comm.all_reduce(1.0F, data[0], Op::sum, at(9)); }},
      {"overlap",
       [](Comm& comm, Span data) { comm.all_reduce(data.first(3), data.last(3), Op::sum, at(9)); }},
      {"overlap", [](Comm& comm, Span data) { comm.all_gather(data.first(2), data, at(9)); }},
      {"overlap", [](Comm& comm, Span data) { comm.all_to_all(data, data, at(9)); }},
      {"do not divide", [](Comm& comm, Span data) { comm.all_to_all(data[0], data[1], at(9)); }},
      {"1 send splits",
       [](Comm& comm, Span data) {
         comm.all_to_all(data[0], data[1], {{1}, {1, 0}}, at(9));
       }},
      {"input of 1 elements where it needs 2",
       [](Comm& comm, Span data) {
         comm.all_to_all(data[0], data[1], {{1, 1}, {1, 0}}, at(9));
       }},
      {"negative color", [](Comm& comm, Span) { comm.split(-2, 0, at(9)); }},
      {"no ranks", [](Comm& comm, Span) { comm.new_group({}, at(9)); }},
      {"rank 2 in a group of 2",
       [](Comm& comm, Span) {
         comm.new_group({2, 0}, at(9));
       }},
      {"listed twice",
       [](Comm& comm, Span) {
         comm.new_group({1, 0, 1}, at(9));
       }},
      {"temporary", [](Comm& comm, Span) { comm.async().send(Ints{1}, 0, at(9)).wait(); }},
      {"inside grouped", [](Comm& comm, Span) { comm.grouped([&] { comm.split(0, 0, at(9)); }); }},
      {"not yet ended",
       [](Comm& comm, Span) { comm.grouped([&] { comm.async().barrier().wait(at(9)); }); }},
  };
  for (const Row& row : rows) {
    SCOPED_TRACE(row.problem);
    const auto body = [&](Comm& comm) {
      Ints data(4);
      if (comm.rank() == 1) row.call(comm, data);
      comm.barrier();
    };
    const Outcome outcome = run_any_order(2, body, {.rules = row.rules});
    EXPECT_EQ(digest(outcome), "invalid_call 1@9");
    EXPECT_THAT(first_message(outcome), HasSubstr(row.problem));
    EXPECT_EQ(outcome.blocked.size(), 1U);
  }
}

}  // namespace
}  // namespace ranksim::test
