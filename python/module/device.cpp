// The virtual GPUs of a rank.

#include <dlfcn.h>

#include <memory>
#include <stdexcept>

#include "python/module/operands.hpp"
#include "sim/hosts/torch/local_device.hpp"

namespace ranksim::python {
namespace {

using server::DeviceStep;
using torch::LocalDevice;

template <class Result, class... Arguments>
Result call_host(const nb::object& host, const char* name, Arguments&&... arguments) {
  const nb::gil_scoped_acquire held;
  return nb::cast<Result>(host.attr(name)(std::forward<Arguments>(arguments)...));
}

// It is never destroyed, since PyTorch calls the runtime from its static destructors.
LocalDevice* own_device = nullptr;

// Python's errors must get through PyTorch, which does not know nanobind's form of them.
std::int64_t serve(const DeviceStep& step) {
  try {
    return own_device->serve(step);
  } catch (const nb::python_error& error) {
    const nb::gil_scoped_acquire held;
    throw std::runtime_error(nb::str(error.value()).c_str());
  }
}

// Puts the stand-in in front of the CUDA runtime, for all that is loaded from now on.
LocalDevice* load_device(const std::string& standin, const nb::object& given) {
  void* const library = dlopen(standin.c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
  const nb::object* const host = std::make_unique<nb::object>(given).release();
  const auto wait = [host](const LocalDevice::Tickets& tickets, bool polls) {
    return call_host<bool>(*host, "wait", tickets, polls);
  };
  const auto copy = [host](const DeviceStep& step, LocalDevice::Accesses accesses) {
    Operands uses;
    uses.accesses = std::move(accesses);
    call_host<bool>(*host, "launch_copy", step.name, std::move(uses),
                    LocalDevice::stream_id(step.device, step.stream));
  };
  const auto other = [host](const DeviceStep& step) {
    return call_host<std::int64_t>(*host, "serve_other", step);
  };
  own_device = std::make_unique<LocalDevice>(LocalDevice::Host{wait, copy, other}).release();
  reinterpret_cast<void (*)(server::ServeStep)>(dlsym(library, "ranksim_serve_with"))(&serve);
  return own_device;
}

}  // namespace

void bind_device(nb::module_& module) {
  bind_operands(module);
  bind_kernel(module);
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
             return self.serve(
                 {.verb = DeviceStep::Verb::create_stream, .value = 1, .device = device});
           })
      .def("launch",
           [](LocalDevice& self, Operands& operands, model::StreamId stream, std::uint32_t origin,
              bool is_kernel) { return operands.launch(self, stream, origin, is_kernel); })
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
      .def("watch_reuse_on", &LocalDevice::watch_reuse_on)
      .def("forgo", &LocalDevice::forgo)
      .def("reset", &LocalDevice::reset);
}

}  // namespace ranksim::python
