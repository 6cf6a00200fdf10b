// Partial sums travel round a ring, and every rank sends before it receives. Small messages get
// through on real hardware, so this passes its tests and hangs later.

#include <numeric>
#include <ranksim/ranksim.hpp>

namespace send_cycle {

using namespace ranksim;

template <class PassOn>
double ring_sum(Comm& comm, const Shard& shard, PassOn pass_on) {
  double travelling = 0;
  for (const Batch& batch : shard) {
    const std::vector<double> losses = batch.column<double>("loss");
    travelling = std::accumulate(losses.begin(), losses.end(), travelling);
  }
  const int next = (comm.rank() + 1) % comm.size();
  const int previous = (comm.rank() + comm.size() - 1) % comm.size();
  double total = travelling;
  for (int hop = 1; hop < comm.size(); ++hop) {
    double arrived = 0;
    pass_on(travelling, next, arrived, previous);
    total += arrived;
    travelling = arrived;
  }
  return total;
}

double faulty(Comm& comm, const Shard& shard) {
  return ring_sum(comm, shard, [&](const double& out, int next, double& in, int previous) {
    comm.send(out, next);
    comm.recv(in, previous);
  });
}

double fixed(Comm& comm, const Shard& shard) {
  return ring_sum(comm, shard, [&](const double& out, int next, double& in, int previous) {
    comm.grouped([&] {
      comm.send(out, next);
      comm.recv(in, previous);
    });
  });
}

RANKSIM_REGISTER(Scenario("send_cycle", faulty)
                     .fixed_by(fixed)
                     .summary("Everyone sends first")
                     .column("loss", floats(0, 10))
                     .example("2,1,1", {{"loss", {0.5, 1.5, 4.0, 2.0}}}));

}  // namespace send_cycle
