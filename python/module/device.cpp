// The virtual GPUs of a rank, and the tensors on them, which come and go as DLPack capsules.

#include <dlfcn.h>
#include <nanobind/ndarray.h>

#include <cstring>
#include <memory>
#include <stdexcept>

#include "python/module/module.hpp"
#include "sim/hosts/torch/local_device.hpp"
#include "sim/model/numeric/elements.hpp"

namespace ranksim::python {
namespace {

using model::Streams;
using server::DeviceStep;
using torch::LocalDevice;

struct Mark {
  Streams::Handle work;
};

nb::dlpack::dltensor& tensor_in(nb::handle capsule) {
  void* const tensor = PyCapsule_GetPointer(capsule.ptr(), "dltensor");
  if (tensor == nullptr) throw nb::python_error();
  return *static_cast<nb::dlpack::dltensor*>(tensor);
}

std::byte* data_of(const nb::dlpack::dltensor& tensor) {
  return static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
}

// Exact for up to one level of gaps. Further ones count as used.
Streams::Access access_to(const nb::dlpack::dltensor& tensor, bool writes) {
  const std::size_t item = (tensor.dtype.bits * tensor.dtype.lanes + 7U) / 8;
  Streams::Access access{reinterpret_cast<std::uintptr_t>(data_of(tensor)), item, writes, {}};
  std::vector<std::pair<std::size_t, std::size_t>> steps;  // bytes, and how many are taken
  for (int dim = 0; dim < tensor.ndim; ++dim) {
    if (tensor.shape[dim] == 0) return {};
    if (tensor.shape[dim] > 1)
      steps.emplace_back(static_cast<std::size_t>(tensor.strides[dim]) * item,
                         tensor.shape[dim] - 1);
  }
  std::ranges::sort(steps);
  bool is_regular = true;
  for (const auto& [step, count] : steps) {
    if (access.period_bytes != 0) {
      is_regular &= step % access.period_bytes == 0;
    } else if (step > access.bytes) {
      access.run_bytes = access.bytes;
      access.period_bytes = step;
    }
    access.bytes += step * count;
  }
  if (!is_regular) access.period_bytes = 0;
  return access;
}

// The memory that one kernel or call uses.
struct Uses {
  LocalDevice::Accesses accesses;

  void add(nb::handle capsule, std::uint64_t allocation, bool writes) {
    Streams::Access access = access_to(tensor_in(capsule), writes);
    if (access.bytes != 0 && access.address == 0)
      throw std::runtime_error("a kernel was given a tensor whose storage has been freed");
    access.allocation = allocation;
    if (access.bytes != 0) accesses.push_back(std::move(access));
  }
};

using PyUse = std::pair<std::uint32_t, bool>;  // its origin, and whether it writes
using PyRace = std::optional<std::tuple<PyUse, PyUse, bool>>;

std::tuple<Mark, LocalDevice::Tickets, PyRace> launch(LocalDevice& device, Uses& uses,
                                                      model::StreamId stream, std::uint32_t origin,
                                                      bool is_kernel) {
  for (Streams::Access& access : uses.accesses) {
    access.origin = origin;
    access.is_kernel = is_kernel;
  }
  LocalDevice::Launched launched = device.launch(stream, std::exchange(uses.accesses, {}));
  PyRace found;
  for (const auto& [earlier, later] : launched.races) {
    found = {{earlier.origin, earlier.writes},
             {later.origin, later.writes},
             earlier.allocation != later.allocation && earlier.allocation != 0 &&
                 later.allocation != 0};
  }
  return {{std::move(launched.work)}, std::move(launched.needs), found};
}

// Python's errors must get through PyTorch, which knows only its own kind of them.
template <class Result, class... Arguments>
Result call_host(const nb::object& host, const char* name, Arguments&&... arguments) {
  const nb::gil_scoped_acquire held;
  try {
    return nb::cast<Result>(host.attr(name)(std::forward<Arguments>(arguments)...));
  } catch (const nb::python_error& error) {
    throw std::runtime_error(nb::str(error.value()).c_str());
  }
}

// It is never destroyed, since PyTorch calls the runtime from its static destructors.
LocalDevice* own_device = nullptr;

// Puts the stand-in in front of the CUDA runtime, for all that is loaded from now on.
LocalDevice* load_device(const std::string& standin, const nb::object& given) {
  void* const library = dlopen(standin.c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
  const nb::object* const host = std::make_unique<nb::object>(given).release();
  const auto wait = [host](const LocalDevice::Tickets& tickets, bool polls) {
    return call_host<bool>(*host, "wait", tickets, polls);
  };
  const auto copy = [host](const DeviceStep& step, LocalDevice::Accesses accesses) {
    call_host<bool>(*host, "launch_copy", step.name, Uses{std::move(accesses)},
                    LocalDevice::stream_id(step.device, step.stream));
  };
  const auto other = [host](const DeviceStep& step) {
    return call_host<std::int64_t>(*host, "serve_other", step);
  };
  own_device = std::make_unique<LocalDevice>(LocalDevice::Host{wait, copy, other}).release();
  reinterpret_cast<void (*)(server::ServeStep)>(dlsym(library, "ranksim_serve_with"))(
      [](const DeviceStep& step) { return own_device->serve(step); });
  return own_device;
}

void bind_tensors(nb::module_& module) {
  nb::class_<Uses>(module, "Uses").def(nb::init<>()).def("add", &Uses::add);
  module.def("move_to_host", [](nb::handle capsule) {
    tensor_in(capsule).device = {nb::device::cpu::value, 0};
    return nb::borrow(capsule);
  });
  // For two tensors with one layout, and no gaps.
  module.def("copy_memory", [](nb::handle to, nb::handle from) {
    const nb::dlpack::dltensor& source = tensor_in(from);
    model::copy_bytes(data_of(tensor_in(to)), data_of(source), access_to(source, false).bytes);
  });
}

}  // namespace

void bind_device(nb::module_& module) {
  bind_tensors(module);
  const nb::class_<Mark> mark(module, "Mark");
  nb::class_<DeviceStep>(module, "DeviceStep")
      .def_ro("name", &DeviceStep::name)
      .def_ro("stream", &DeviceStep::stream)
      .def_ro("value", &DeviceStep::value)
      .def_prop_ro("call", [](const DeviceStep& step) {
        const model::Signature& call = step.signature;
        return std::tuple(name_of(call.kind), call.count, name_of(call.dtype), name_of(call.op),
                          call.peer);
      });
  nb::class_<LocalDevice>(module, "Device")
      .def_static("load", &load_device, nb::rv_policy::reference)
      .def_static("set_polling", [](bool is_on) { LocalDevice::is_polling = is_on; })
      .def("set_count", &LocalDevice::set_count)
      .def("new_stream",
           [](LocalDevice& self, int device) {
             return self.serve({.verb = DeviceStep::Verb::create_stream, .value = 1, .device = device});
           })
      .def("launch", &launch)
      .def(
          "mark",
          [](LocalDevice& self, model::StreamId stream, const Mark* also) {
            return Mark{self.mark(stream, also == nullptr ? nullptr : also->work)};
          },
          "stream"_a, "also"_a.none() = nb::none())
      .def("wait", [](LocalDevice& self, const Mark& point,
                      bool polls) { return self.await(point.work, polls); })
      .def("knows", [](LocalDevice& self, const Mark& point) { return self.knows(point.work); })
      .def("followed_by",
           [](LocalDevice& self, const Mark& point) { return self.followed_by(point.work); })
      .def("add_call", [](LocalDevice& self, model::Ticket ticket,
                          const Mark& point) { self.add_call(ticket, point.work); })
      .def("settle", &LocalDevice::settle)
      .def("forgo", &LocalDevice::forgo)
      .def("reset", &LocalDevice::reset);
}

}  // namespace ranksim::python
