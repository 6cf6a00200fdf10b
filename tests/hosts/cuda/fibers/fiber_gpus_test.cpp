// Scenarios that call NCCL and the CUDA runtime themselves.

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <array>
#include <set>
#include <thread>

#include "ranksim/nccl.hpp"
#include "sim/cases/example.hpp"
#include "sim/hosts/fiber/runner.hpp"
#include "tests/support/depth.hpp"
#include "tests/support/findings.hpp"

namespace {

using namespace ranksim;
using namespace ranksim::test;

// One number on a rank's device. It is left allocated, as a careless program's would be.
struct Cell {
  Cell(const Comm& of, double value) : comm(nccl_comm(of)), stream(cuda_stream(of)) {
    cudaMalloc(&data, sizeof value);
    cudaMemcpy(data, &value, sizeof value, cudaMemcpyHostToDevice);
  }

  static constexpr int kLineOfSum = __LINE__ + 1;
  void sum() const { ncclAllReduce(data, data, 1, ncclFloat64, ncclSum, comm, stream); }

  [[nodiscard]] double read_at_once() const {
    double value = 0;
    cudaMemcpy(&value, data, sizeof value, cudaMemcpyDeviceToHost);
    return value;
  }

  [[nodiscard]] double read() const {
    cudaStreamSynchronize(stream);
    return read_at_once();
  }

  ncclComm_t comm;
  cudaStream_t stream;
  void* data = nullptr;
};

double sum_of(const Comm& comm, double value) {
  const Cell cell(comm, value);
  cell.sum();
  return cell.read();
}

template <class Code>
Outcome search(Code code, const CheckOptions& options = {.ranks = {2, 3}, .cases = 30, .out = ""}) {
  const auto body = [=](Comm& comm, const Shard&) { code(comm); };
  return check(Scenario("nccl", body).result_on(ResultOn::none), options);
}

TEST(NcclOnFibers, CallsShareOneOrderWithThoseOfTheCommAndItsGroups) {
  const auto body = [](Comm& comm) {
    const Cell cell(comm, comm.rank());
    for (int i = 0; i < 3; ++i) cell.sum();
    double other = 1;
    comm.all_reduce(other);
    return std::array{cell.read(), other, sum_of(*comm.split(comm.rank() % 2), comm.rank())};
  };
  EXPECT_EQ(returned(run_any_order(3, body)), (NumbersByRank{{27, 3, 2}, {27, 3, 1}, {27, 3, 2}}));
}

TEST(NcclOnFibers, AFindingPointsAtTheCallAndItsCallers) {
  const Outcome outcome = run_any_order(2, [](Comm& comm) {
    if (comm.rank() == 0) sum_of(comm, 1);
  });
  ASSERT_EQ(digest(outcome), "missing_rank 0 1");
  const Side& side = outcome.findings[0].sides[0];
  EXPECT_EQ(side.call, "ncclAllReduce");
  ASSERT_GE(side.stack.size(), 2U);
  EXPECT_EQ(side.stack[0].line, Cell::kLineOfSum);
  EXPECT_EQ(side.stack[1].function, "sum_of");
}

TEST(NcclOnFibers, TheDeviceTheLastErrorAndOpenGroupsBelongToTheRank) {
  const auto body = [](Comm& comm) {
    const Cell cell(comm, 1);
    int first = -1;
    cudaGetDevice(&first);
    if (comm.rank() == 0) cudaSetDevice(9);
    if (comm.rank() == 1) cudaSetDevice(2);
    cell.sum();
    cell.sum();
    if (comm.rank() == 2) ncclGroupStart();
    cudaStreamSynchronize(cell.stream);  // in which the others run
    cell.sum();
    if (comm.rank() == 2) ncclGroupEnd();
    const double sum = cell.read();
    int device = -1;
    cudaGetDevice(&device);
    return std::array<int, 4>{first, device, cudaGetLastError(), static_cast<int>(sum)};
  };
  EXPECT_EQ(returned(run_any_order(3, body)),
            (NumbersByRank{{0, 0, cudaErrorInvalidDevice, 27}, {1, 2, 0, 27}, {2, 2, 0, 27}}));
}

TEST(NcclOnFibers, ASearchFindsWhatOnlyStreamsAndBuffersShow) {
  const auto kind_of = [](auto code) {
    return digest(search([=](Comm& comm) { code(Cell(comm, 1)); })).substr(0, 12);
  };
  EXPECT_EQ(kind_of([](const Cell& cell) {
              cell.sum();
              static_cast<void>(cell.read_at_once());
            }),
            "buffer_race ");
  EXPECT_EQ(kind_of([](const Cell& cell) {
              ncclAllReduce(cell.data, cell.data, 2, ncclFloat64, ncclSum, cell.comm, cell.stream);
            }),
            "invalid_call");
  EXPECT_EQ(kind_of([](const Cell& cell) {
              cell.sum();
              cudaLaunchHostFunc(
                  cell.stream, [](void*) {}, nullptr);
              static_cast<void>(cell.read_at_once());
            }),
            "buffer_race ");
  EXPECT_EQ(kind_of([](const Cell& cell) { cudaFreeHost(cell.data); }), "invalid_call");
  EXPECT_EQ(kind_of([](const Cell& cell) {
              cudaFree(cell.data);
              cell.sum();
            }),
            "invalid_call");
  EXPECT_EQ(kind_of([](const Cell& cell) {
              ncclGroupStart();
              cell.sum();
            }),
            "invalid_call");
  EXPECT_EQ(kind_of([](const Cell& cell) {
              cell.sum();
              if (cudaStreamQuery(cell.stream) == cudaSuccess) return;
              if (cudaStreamQuery(cell.stream) != cudaSuccess) throw Error("not ready");
            }).substr(0, 10),
            "rank_error");
}

TEST(NcclOnFibers, FreshMemoryIsNotZero) {
  const auto body = [](Comm& comm, const Shard&) {
    Cell cell(comm, 0);
    cudaMalloc(&cell.data, sizeof(double));
    cell.sum();
    return cell.read();
  };
  EXPECT_THAT(check(Scenario("junk", body), {.out = ""}), HasFinding(FindingKind::wrong_result));
}

TEST(NcclOnFibers, AStalePointerIsKnownAfterLargeBlocksAreFreed) {
  const auto code = [](Comm& comm) {
    constexpr std::size_t kBytes = 8 << 20;
    std::array<void*, 4> blocks{};
    for (void*& block : blocks) {
      cudaMalloc(&block, kBytes);
      if (&block != &blocks.back()) cudaFree(block);
    }
    EXPECT_EQ(std::ranges::count(blocks, blocks.back()), 1);
    ncclAllReduce(blocks[0], blocks[0], 1, ncclFloat64, ncclSum, nccl_comm(comm),
                  cuda_stream(comm));
  };
  EXPECT_THAT(run(2, code), HasFinding(FindingKind::invalid_call));
}

TEST(NcclOnFibers, AResultThatIsReadWithNoSyncIsWrong) {
  const auto body = [](Comm& comm, const Shard&) {
    const Cell cell(comm, 1.0 / comm.size());
    void* pinned = nullptr;
    cudaMallocHost(&pinned, sizeof(double));
    *static_cast<double*>(pinned) = 0;
    cell.sum();
    cudaMemcpyAsync(pinned, cell.data, sizeof(double), cudaMemcpyDefault, cell.stream);
    return *static_cast<double*>(pinned);
  };
  const Outcome outcome = check(Scenario("early", body), {.out = ""});
  EXPECT_THAT(outcome, HasFinding(FindingKind::wrong_result));
  EXPECT_THAT(to_text(outcome), HasSubstr("before the stream that copies to it is synchronised"));
}

TEST(NcclOnFibers, CodeMayMakeItsOwnCommunicatorPollItAndAbortIt) {
  const auto code = [](Comm& comm) {
    std::array<std::uint8_t, sizeof(ncclUniqueId)> id{};
    if (comm.rank() == 0) ncclGetUniqueId(reinterpret_cast<ncclUniqueId*>(id.data()));
    comm.broadcast(id, 0);
    Cell cell(comm, 1);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclCommInitRankConfig(&cell.comm, comm.size(), std::bit_cast<ncclUniqueId>(id), comm.rank(),
                           &config);
    const auto settle = [&] {
      for (ncclResult_t state = ncclInProgress; state == ncclInProgress;)
        ncclCommGetAsyncError(cell.comm, &state);
    };
    settle();
    cell.sum();
    settle();
    while (cudaStreamQuery(cell.stream) == cudaErrorNotReady) continue;
    EXPECT_EQ(cell.read_at_once(), comm.size());
    if (comm.rank() == 0) cell.sum();  // which no other rank joins
    ncclCommAbort(cell.comm);
  };
  EXPECT_THAT(search(code), IsClean());
}

TEST(NcclOnFibers, AHostFunctionRunsInItsStreamsOrder) {
  const auto body = [](Comm& comm) {
    const Cell cell(comm, 1);
    cell.sum();
    cell.sum();
    cudaLaunchHostFunc(
        cell.stream, [](void* data) { *static_cast<double*>(data) += 1; }, cell.data);
    cell.sum();
    return cell.read();
  };
  EXPECT_EQ(returned(run_any_order(2, body)), (NumbersByRank{{10}, {10}}));
}

TEST(NcclOnFibers, WhatIsNotModelledHasNoVerdict) {
  const auto reason = [](auto code) { return undecided_for(search(code)); };
  EXPECT_THAT(reason([](Comm&) { cudaLaunchKernel(nullptr, {}, {}, nullptr, 0, nullptr); }),
              HasSubstr("a kernel launch"));
  EXPECT_THAT(reason([](Comm& comm) {
                static const Cell kShared(comm, 1);
                Cell cell(comm, 1);
                cell.data = kShared.data;
                cell.sum();
              }),
              HasSubstr("Ranks share globals"));
  EXPECT_THAT(reason([](Comm& comm) {
                static void* pinned = nullptr;
                if (pinned == nullptr) cudaMallocHost(&pinned, sizeof(double));
                cudaMemcpy(pinned, Cell(comm, 1).data, sizeof(double), cudaMemcpyDefault);
              }),
              HasSubstr("Ranks share globals"));
  EXPECT_THAT(reason([](Comm& comm) {
                static ncclComm_t shared = nccl_comm(comm);
                Cell cell(comm, 1);
                cell.comm = shared;
                cell.sum();
              }),
              HasSubstr("Ranks share globals"));
  EXPECT_THAT(reason([](Comm& comm) {
                const Cell cell(comm, 1);
                std::thread([&] { cell.sum(); }).join();
              }),
              HasSubstr("a thread that is no rank"));
  EXPECT_THAT(undecided_for(run(
                  2, [](Comm& comm) { sum_of(comm, 1); }, kGloo)),
              HasSubstr("only under the nccl rules"));
}

TEST(NcclOnFibers, AnExhaustiveSearchTriesBothAnswersOfEachPoll) {
  std::set<Numbers> seen;
  const auto code = [&](Comm& comm) {
    const Cell cell(comm, 1);
    cell.sum();
    Numbers ready(2);
    ready[static_cast<std::size_t>(comm.rank())] = cudaStreamQuery(cell.stream) == cudaSuccess;
    comm.all_reduce(ready);
    seen.insert(ready);
  };
  const Outcome outcome = search(code, {.ranks = 2, .cases = 1, .out = "", .exhaustive = true});
  EXPECT_TRUE(outcome.exhaustive.value().complete);
  EXPECT_EQ(seen.size(), 4U);
}

// Steps that are the same on every rank, on two streams and the default one, many of which race.
Numbers run_generated(const Comm& comm, std::uint64_t seed) {
  Rng rng(seed);
  const std::array cells{Cell(comm, comm.rank()), Cell(comm, 1)};
  std::array<cudaStream_t, 3> streams{cells[0].stream, nullptr, nullptr};
  cudaStreamCreate(&streams[1]);
  cudaEvent_t event = nullptr;
  cudaEventCreate(&event);
  void* pinned = nullptr;
  cudaMallocHost(&pinned, sizeof(double));
  double& on_host = *static_cast<double*>(pinned) = 5;
  Numbers seen;
  bool has_copied = false;
  cudaStream_t stream = streams[0];
  for (int step = 0; step < 8; ++step) {
    Cell cell = cells.at(rng.below(2));
    if (rng.below(5) == 0) stream = streams.at(rng.below(3));
    cell.stream = stream;
    switch (rng.below(11)) {
      case 0:
      case 1:
        if (std::exchange(has_copied, true))
          break;  // when a second one shows is up to the schedule
        seed % 2 == 0 ? cudaMemcpyAsync(pinned, cell.data, 8, cudaMemcpyDefault, stream)
                      : cudaMemcpyAsync(cell.data, pinned, 8, cudaMemcpyDefault, stream);
        break;
      case 2: cudaMemsetAsync(cell.data, 0, 8, stream); break;
      case 3: cudaStreamSynchronize(stream); break;
      case 4: cudaEventRecord(event, stream); break;
      case 5: cudaStreamWaitEvent(stream, event); break;
      case 6: seen.push_back(cell.read_at_once()); break;
      case 7:
        cudaStreamSynchronize(stream);
        seen.push_back(seed % 2 == 0 ? 0 : on_host++);
        break;
      case 8:
        ncclGroupStart();
        cell.sum();
        cell.data = cells.at(rng.below(2)).data;
        cell.sum();
        ncclGroupEnd();
        break;
      default: cell.sum();
    }
  }
  cudaDeviceSynchronize();
  seen.insert(seen.end(), {cells[0].read(), cells[1].read(), on_host});
  return seen;
}

TEST(NcclOnFibers, TheShortCutsOfASearchHideNoFindingAndChangeNoResult) {
  std::array<int, 2> by_verdict{};
  for (std::uint64_t seed = 0; seed < test::quick_or_full(600U, 50000U); ++seed) {
    const auto body = [=](Comm& comm, const Shard&) { return run_generated(comm, seed); };
    fiber::Runner runner{Scenario("generated", body).result_on(ResultOn::none), {}};
    const cases::Case input = cases::example_case(runner.spec(), {.ranks = 2, .seed = seed});
    const Outcome careful = runner.run(input, fiber::Runner::Effort::full);
    runner.settings.hurries = true;
    const Outcome hurried = runner.run(input, fiber::Runner::Effort::full);
    if (hurried.verdict == Verdict::clean) {
      ASSERT_EQ(returned(hurried), returned(careful)) << seed;
    }
    ++by_verdict.at(static_cast<std::size_t>(hurried.verdict));
  }
  EXPECT_THAT(by_verdict, Each(::testing::Gt(100)));
}

}  // namespace
