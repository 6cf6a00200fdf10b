// An ordinary NCCL program that is linked with the real libraries. Its first argument names one
// habit, right or wrong, and any second argument mends it. Exit status 1 means a wrong result.

#include <cuda_runtime.h>
#include <nccl.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <utility>
#include <vector>

// As a program declares it that must also load with an older NCCL.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::weak]] ncclResult_t ncclDevCommDestroy(ncclComm_t, const void*);

namespace {

constexpr int kRanks = 2;
constexpr std::size_t kCount = 4;
constexpr std::size_t kBytes = kCount * sizeof(float);

bool mended = false;

void expect(bool holds) {
  if (holds) return;
  std::fputs("wrong result\n", stderr);
  std::exit(1);
}

struct Gpu {
  explicit Gpu(int device) : rank(device) {
    expect(cudaSetDevice(rank) == cudaSuccess);
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
    cudaMallocHost(&pinned, 2 * kBytes);
    const std::vector<float> values(2 * kCount, static_cast<float>(rank + 1));
    for (float** buffer : {&in, &out}) {
      cudaMalloc(buffer, 2 * kBytes);
      cudaMemcpy(*buffer, values.data(), 2 * kBytes, cudaMemcpyHostToDevice);
    }
  }

  ncclResult_t sum(std::size_t count = kCount) const {
    return ncclAllReduce(in, out, count, ncclFloat, ncclSum, comm, stream);
  }

  [[nodiscard]] float result(std::size_t index = 0) const {
    float value = 0;
    cudaMemcpyAsync(&value, out + index, sizeof value, cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    return value;
  }

  int rank;
  ncclComm_t comm = nullptr;
  cudaStream_t stream = nullptr;
  cudaStream_t side = nullptr;
  float* in = nullptr;
  float* out = nullptr;
  float* pinned = nullptr;
};

using Habit = std::function<void()>;

Habit on_threads(const std::function<void(Gpu&)>& work, bool blocking = true) {
  return [=] {
    ncclUniqueId id;
    ncclGetUniqueId(&id);
    std::array<std::thread, kRanks> threads;
    for (int rank = 0; rank < kRanks; ++rank) {
      threads.at(static_cast<std::size_t>(rank)) = std::thread([=] {
        Gpu gpu(rank);
        ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
        config.blocking = blocking ? 1 : 0;
        expect(ncclCommInitRankConfig(&gpu.comm, kRanks, id, rank, &config) ==
               (blocking ? ncclSuccess : ncclInProgress));
        work(gpu);
        ncclCommDestroy(gpu.comm);
      });
    }
    for (std::thread& thread : threads) thread.join();
  };
}

Habit on_one_thread(const std::function<void(std::array<Gpu, kRanks>&)>& work) {
  return [=] {
    std::array gpus{Gpu(0), Gpu(1)};
    std::array<ncclComm_t, kRanks> comms{};
    ncclCommInitAll(comms.data(), kRanks, nullptr);
    for (Gpu& gpu : gpus) gpu.comm = comms.at(static_cast<std::size_t>(gpu.rank));
    work(gpus);
    for (const Gpu& gpu : gpus) ncclCommDestroy(gpu.comm);
  };
}

void settle(const Gpu& gpu) {
  for (ncclResult_t state = ncclInProgress; state == ncclInProgress;)
    ncclCommGetAsyncError(gpu.comm, &state);
}

void every_call(Gpu& gpu) {
  const auto own = static_cast<float>(gpu.rank + 1);
  ncclAllGather(gpu.in, gpu.out, kCount, ncclFloat, gpu.comm, gpu.stream);
  expect(gpu.result(0) == 1 && gpu.result(kCount) == 2);
  ncclReduceScatter(gpu.in, gpu.out, kCount, ncclFloat, ncclAvg, gpu.comm, gpu.stream);
  expect(gpu.result() == 1.5F);
  ncclBroadcast(gpu.in, gpu.out, kCount, ncclFloat, 1, gpu.comm, gpu.stream);
  expect(gpu.result() == 2);
  ncclReduce(gpu.in, gpu.rank == 0 ? gpu.out : nullptr, kCount, ncclFloat, ncclMin, 0, gpu.comm,
             gpu.stream);
  expect(gpu.result() == own);
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 28, 0)
  ncclAlltoAll(gpu.in, gpu.out, 1, ncclFloat, gpu.comm, gpu.stream);
  expect(gpu.result(0) == 1 && gpu.result(1) == 2);
  ncclScatter(gpu.in, gpu.out, 1, ncclFloat, 1, gpu.comm, gpu.stream);
  ncclGather(gpu.in, gpu.out + 1, 1, ncclFloat, 0, gpu.comm, gpu.stream);
  expect(gpu.result(0) == 2 && gpu.result(1) == own);
#endif
  float scale = 10 * own;
  ncclRedOp_t op = ncclSum;
  ncclRedOpCreatePreMulSum(&op, &scale, ncclFloat, ncclScalarHostImmediate, gpu.comm);
  ncclAllReduce(gpu.in, gpu.out, kCount, ncclFloat, op, gpu.comm, gpu.stream);
  ncclRedOpDestroy(op, gpu.comm);
  expect(gpu.result() == 50);

  ncclComm_t reversed = nullptr;
  int place = -1;
  ncclCommSplit(gpu.comm, 0, -gpu.rank, &reversed, nullptr);
  ncclCommUserRank(reversed, &place);
  ncclBcast(gpu.in, kCount, ncclFloat, 0, reversed, gpu.stream);
  gpu.sum();
  expect(place == 1 - gpu.rank && gpu.result() == 4);
  ncclCommFinalize(reversed);
  ncclCommDestroy(reversed);
}

// The default stream orders the blocking one, an event the other, and a callback sees the result.
void ordered_streams(Gpu& gpu) {
  cudaStream_t blocking = nullptr;
  cudaEvent_t done = nullptr;
  cudaStreamCreate(&blocking);
  cudaEventCreate(&done);
  ncclAllReduce(gpu.in, gpu.out, kCount, ncclFloat, ncclSum, gpu.comm, nullptr);
  ncclAllReduce(gpu.out, gpu.out, kCount, ncclFloat, ncclSum, gpu.comm, nullptr);
  cudaMemcpyAsync(gpu.in, gpu.out, kBytes, cudaMemcpyDeviceToDevice, blocking);
  cudaEventRecord(done, blocking);
  if (mended) cudaStreamWaitEvent(gpu.side, done);
  cudaMemcpyAsync(gpu.pinned, gpu.in, kBytes, cudaMemcpyDeviceToHost, gpu.side);
  cudaLaunchHostFunc(
      gpu.side, [](void* data) { *static_cast<float*>(data) += 1; }, gpu.pinned);
  while (cudaStreamQuery(gpu.side) == cudaErrorNotReady) usleep(100);
  expect(gpu.pinned[0] == 7);
}

void barrier_between_calls(Gpu& gpu) {
  static pthread_barrier_t barrier;
  static const int kMade = pthread_barrier_init(&barrier, nullptr, kRanks);
  gpu.sum();
  if (gpu.rank == 1 && !mended) pthread_barrier_wait(&barrier);
  gpu.sum();
  expect(kMade == 0 && gpu.result() == 3);
  if (gpu.rank == 0 || mended) pthread_barrier_wait(&barrier);
}

void second_call(Gpu& gpu, bool polls) {
  settle(gpu);
  gpu.sum();
  settle(gpu);
  expect(gpu.sum() == ncclInProgress);
  if (polls) settle(gpu);
}

void spin_in_barriers(Gpu& gpu) {
  static std::atomic<int> arrived{0};
  for (int round = 1; round <= 100; ++round) {
    gpu.sum();
    for (++arrived; arrived < kRanks * round;) continue;
  }
}

// Rank 1 never makes the second call.
void abort_lone_call(Gpu& gpu) {
  gpu.sum();
  if (gpu.rank == 0) gpu.sum();
  if (mended) ncclCommAbort(std::exchange(gpu.comm, nullptr));
  cudaStreamSynchronize(gpu.stream);
}

void abort_with_no_wait(Gpu& gpu) {
  gpu.sum();
  gpu.sum();
  if (gpu.rank == 0) ncclCommAbort(std::exchange(gpu.comm, nullptr));
  expect(gpu.result() == 3);
}

void abort_mismatch(Gpu& gpu) {
  static pthread_barrier_t barrier;
  static const int kMade = pthread_barrier_init(&barrier, nullptr, kRanks);
  gpu.sum();
  gpu.sum(gpu.rank == 0 || mended ? kCount : 1);
  pthread_barrier_wait(&barrier);
  expect(kMade == 0 && ncclCommAbort(std::exchange(gpu.comm, nullptr)) == ncclSuccess);
}

void split_with_config(Gpu& gpu) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  if (!mended) config = {};
  ncclComm_t part = nullptr;
  ncclCommSplit(gpu.comm, 0, 0, &part, &config);
  ncclCommDestroy(part);
}

void group_two_calls(Gpu& gpu) {
  const bool groups = gpu.rank == 0 || mended;
  if (groups) ncclGroupStart();
  gpu.sum();
  ncclAllReduce(gpu.in, gpu.out + kCount, 1, ncclFloat, ncclSum, gpu.comm, gpu.stream);
  if (groups) ncclGroupEnd();
}

#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 28, 9)
void register_window(Gpu& gpu) {
  ncclWindow_t window = nullptr;
  if (gpu.rank == 0 || mended)
    ncclCommWindowRegister(gpu.comm, gpu.in, kBytes, &window, NCCL_WIN_COLL_SYMMETRIC);
}

void revoke_and_split(Gpu& gpu) {
  gpu.sum();
  expect(gpu.result() == 3);
  if (gpu.rank == 0) gpu.sum();
  ncclCommRevoke(gpu.comm, 0);
  ncclComm_t fresh = nullptr;
  ncclCommSplit(gpu.comm, 0, 0, &fresh, nullptr);
  ncclCommDestroy(std::exchange(gpu.comm, fresh));
  gpu.sum();
  expect(gpu.result() == 3);
}

const std::map<std::string, Habit> kNewerHabits{
    {"lone_window", on_threads(register_window)},
    {"revoke", on_threads(revoke_and_split)},
    {"in_place_exchange", on_threads([](Gpu& gpu) {
       ncclAlltoAll(gpu.in, gpu.in, 1, ncclFloat, gpu.comm, gpu.stream);
     })},
};
#else
const std::map<std::string, Habit> kNewerHabits;
#endif

const std::map<std::string, Habit> kHabits{
    {"spinning_barrier", on_threads(spin_in_barriers)},
    {"abort_with_no_wait", on_threads(abort_with_no_wait)},
    {"no_abort", on_threads(abort_lone_call)},
    {"aborted_mismatch", on_threads(abort_mismatch)},
    {"zeroed_config", on_threads(split_with_config)},
    {"lone_group", on_threads(group_two_calls)},
    {"unpolled_call", on_threads([](Gpu& gpu) { second_call(gpu, mended); }, false)},
    {"unpolled_sync", on_threads(
                          [](Gpu& gpu) {
                            second_call(gpu, mended);
                            cudaStreamSynchronize(gpu.stream);
                          },
                          false)},
    {"finalize_in_turn", on_one_thread([](auto& gpus) {
       for (const Gpu& gpu : gpus) ncclCommFinalize(gpu.comm);
     })},
    {"weak_function", on_threads([](Gpu& gpu) { ncclDevCommDestroy(gpu.comm, nullptr); })},
    {"endless", on_threads([](Gpu& gpu) {
       while (gpu.sum() == ncclSuccess) expect(gpu.result() == 3);
     })},
    {"every_call", on_threads(every_call)},
    {"unordered_streams", on_threads(ordered_streams)},
    {"barrier", on_threads(barrier_between_calls)},
    {"count", on_threads([](Gpu& gpu) { gpu.sum(gpu.rank == 0 || mended ? kCount : 0); })},
    {"short", on_threads([](Gpu& gpu) { gpu.sum(mended ? 2 * kCount : 2 * kCount + 1); })},
    {"send_first", on_threads([](Gpu& gpu) {
       if (mended) ncclGroupStart();
       ncclSend(gpu.in, kCount, ncclFloat, 1 - gpu.rank, gpu.comm, gpu.stream);
       ncclRecv(gpu.out, kCount, ncclFloat, 1 - gpu.rank, gpu.comm, gpu.stream);
       if (mended) ncclGroupEnd();
       expect(gpu.result() == static_cast<float>(2 - gpu.rank));
     })},
    {"open_group", on_threads([](Gpu& gpu) {
       ncclGroupStart();
       gpu.sum();
       if (mended) ncclGroupEnd();
     })},
    {"read_in_group", on_threads([](Gpu& gpu) {
       ncclGroupStart();
       gpu.sum();
       if (mended) ncclGroupEnd();
       static_cast<void>(gpu.result());
       if (!mended) ncclGroupEnd();
     })},
    {"early_read", on_threads([](Gpu& gpu) {
       gpu.sum();
       cudaMemcpyAsync(gpu.pinned, gpu.out, kBytes, cudaMemcpyDeviceToHost, gpu.stream);
       if (mended) cudaDeviceSynchronize();
       expect(gpu.pinned[0] == 3);
     })},
    {"early_write", on_threads([](Gpu& gpu) {
       cudaMemcpyAsync(gpu.in, gpu.pinned, kBytes, cudaMemcpyHostToDevice, gpu.stream);
       if (mended) cudaStreamSynchronize(gpu.stream);
       gpu.pinned[0] = 5;
       cudaMemcpyAsync(gpu.pinned + kCount, gpu.in, kBytes, cudaMemcpyDeviceToHost, gpu.stream);
       cudaStreamSynchronize(gpu.stream);
     })},
    {"no_poll", on_threads(
                    [](Gpu& gpu) {
                      if (mended) settle(gpu);
                      if (gpu.sum() == ncclInProgress) settle(gpu);
                      expect(gpu.result() == 3);
                    },
                    false)},
    {"endless_poll", on_threads(
                         [](Gpu& gpu) {
                           settle(gpu);
                           if (gpu.rank == 0 || mended) gpu.sum();
                           settle(gpu);
                         },
                         false)},
    {"ungrouped", on_one_thread([](auto& gpus) {
       if (mended) ncclGroupStart();
       for (const Gpu& gpu : gpus) gpu.sum();
       if (mended) ncclGroupEnd();
       expect(gpus[1].result() == 3);
     })},
    {"wrong_device", on_one_thread([](auto& gpus) {
       if (!mended) gpus[1].in = gpus[0].in;
       ncclGroupStart();
       for (const Gpu& gpu : gpus) gpu.sum();
       ncclGroupEnd();
     })},
    {"wrong_direction", on_threads([](Gpu& gpu) {
       std::array<float, kCount> host{};
       cudaMemcpy(gpu.pinned, host.data(), kBytes, cudaMemcpyHostToDevice);
       cudaMemcpy(host.data(), gpu.in, kBytes,
                  mended ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice);
     })},
    {"destroyed_stream", on_threads([](Gpu& gpu) {
       cudaStreamDestroy(mended ? gpu.side : gpu.stream);
       gpu.sum();
     })},
    {"destroyed_event", on_threads([](Gpu& gpu) {
       cudaEvent_t event = nullptr;
       cudaEventCreate(&event);
       if (!mended) cudaEventDestroy(event);
       cudaEventRecord(event, gpu.stream);
       cudaEventDestroy(event);
     })},
    {"early_use", on_threads([](Gpu& gpu) {
       cudaMallocAsync(&gpu.out, kBytes, mended ? gpu.stream : gpu.side);
       gpu.sum();
       expect(gpu.result() == 3);
     })},
    {"early_free", on_threads([](Gpu& gpu) {
       gpu.sum();
       cudaFreeAsync(gpu.in, mended ? gpu.stream : gpu.side);
       expect(gpu.result() == 3);
     })},
    {"graph",
     on_threads([](Gpu& gpu) { cudaStreamBeginCapture(gpu.stream, cudaStreamCaptureModeGlobal); })},
};

}  // namespace

int main(int argc, char** argv) {
  mended = argc > 2;
  std::printf("trying %s\n", argv[1]);
  (kHabits.count(argv[1]) != 0 ? kHabits : kNewerHabits).at(argv[1])();
}
