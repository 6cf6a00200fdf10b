#pragma once

#include <utility>
#include <vector>

#include "python/module/module.hpp"
#include "sim/hosts/torch/local_device.hpp"

namespace ranksim::python {

struct Mark {
  model::Streams::Handle work;
};

using PyUse = std::pair<std::uint32_t, bool>;                  // its origin, and whether it writes
using PyRace = std::optional<std::tuple<PyUse, PyUse, bool>>;  // and whether a block was used again

// The tensors of one kernel or call: the memory that it uses, its arguments as the CPU sees them,
// and its results as the GPU does. Every kernel pays for this, so it is not in Python.
class Operands {
 public:
  static constexpr int kHost = -1;  // as a device

  // With `may_resize`, the kernel is free to change the shape of what it writes.
  explicit Operands(bool may_resize = false) : may_resize_(may_resize) {}

  [[nodiscard]] static bool is_tensor(nb::handle value);

  void note_use(nb::handle tensor, bool writes);
  [[nodiscard]] nb::object lower(nb::handle value, bool writes);

  // New tensors get their elements only from `make_copies`.
  [[nodiscard]] nb::object lift(nb::handle value, int device);
  void make_copies();

  // Puts the uses so far on the stream. The tickets are those that must be settled first.
  std::tuple<Mark, torch::LocalDevice::Tickets, PyRace> launch(torch::LocalDevice& device,
                                                               model::StreamId stream,
                                                               std::uint32_t origin,
                                                               bool is_kernel);

  torch::LocalDevice::Accesses accesses;
  std::vector<int> devices;  // in the order of the arguments

  using Pairs = std::vector<std::pair<nb::object, nb::object>>;  // as given, and on the host
  Pairs written;

 private:
  struct Copy {
    std::uintptr_t to;
    nb::object source;  // a capsule
  };

  nb::object lower_tensor(nb::handle tensor, bool writes);
  nb::object lift_tensor(nb::handle host, int device);
  void note_use(nb::handle tensor, model::Streams::Access access);
  void note_device(int device);

  bool may_resize_;
  std::vector<Copy> copies_;
};

void bind_kernel(nb::module_& module);
void bind_operands(nb::module_& module);

}  // namespace ranksim::python
