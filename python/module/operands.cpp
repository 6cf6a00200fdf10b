// Tensors come and go as DLPack capsules, so nothing here depends on a release of PyTorch.

#include "python/module/operands.hpp"

#include <nanobind/ndarray.h>

#include <memory>
#include <span>
#include <stdexcept>
#include <unordered_map>

#include "sim/model/numeric/elements.hpp"

namespace ranksim::python {
namespace {

using nb::dlpack::dltensor;
using torch::LocalDevice;
using Access = model::Streams::Access;

constexpr std::size_t kMostAliases = 8192;

// What is needed of PyTorch, from ranksim._rank.device.tensors.
struct Torch {
  explicit Torch(const nb::object& from)
      : tensor_type(from.attr("Tensor")),
        device_type(from.attr("Device")),
        to_dlpack(from.attr("to_dlpack")),
        from_dlpack(from.attr("from_dlpack")),
        bytes_of(from.attr("bytes_of")),
        host_form(from.attr("host_form")),
        lower_device(from.attr("lower_device")),
        current_device(from.attr("current_device")),
        made_here(from.attr("made_here")),
        made_on(from.attr("made_on")),
        packed(from.attr("packed")) {}

  nb::object tensor_type, device_type, to_dlpack, from_dlpack, bytes_of, host_form, lower_device,
      current_device, made_here, made_on, packed;
  nb::str get_device{"get_device"}, dim{"dim"}, dtype{"dtype"}, data_ptr{"data_ptr"},
      is_conj{"is_conj"}, is_neg{"is_neg"}, untyped_storage{"untyped_storage"}, dict{"__dict__"},
      number{"_number"};

  // Tensors on the host over a GPU's memory, by address and layout. The allocator gives out the
  // same blocks step after step, and their pages stay mapped.
  std::unordered_map<std::string, nb::object> aliases;
  std::uint64_t allocations = 0;
};

Torch* own_torch = nullptr;  // never destroyed, since Python is gone by then

const dltensor& tensor_in(nb::handle capsule) {
  const void* const tensor = PyCapsule_GetPointer(capsule.ptr(), "dltensor");
  if (tensor == nullptr) throw nb::python_error();
  return *static_cast<const dltensor*>(tensor);
}

// The second is false if DLPack lacks the dtype, so that the capsule holds bytes.
std::pair<nb::object, bool> capsule_of(nb::handle tensor) {
  try {
    return {own_torch->to_dlpack(tensor), true};
  } catch (const nb::python_error&) {
    return {own_torch->to_dlpack(own_torch->bytes_of(tensor)), false};
  }
}

std::span<const std::int64_t> shape_of(const dltensor& tensor) {
  return {tensor.shape, static_cast<std::size_t>(tensor.ndim)};
}

std::span<const std::int64_t> strides_of(const dltensor& tensor) {
  return {tensor.strides, static_cast<std::size_t>(tensor.ndim)};
}

std::size_t item_bytes_of(const dltensor& tensor) {
  return (tensor.dtype.bits * tensor.dtype.lanes + 7U) / 8;
}

// Exact for up to one level of gaps. Further ones count as used.
Access access_to(const dltensor& tensor, bool writes) {
  const std::size_t item = item_bytes_of(tensor);
  Access access{
      reinterpret_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset, item, writes, {}};
  thread_local std::vector<std::pair<std::size_t, std::size_t>> steps;  // bytes, and how many
  steps.clear();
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

// DLPack's DLManagedTensor, with the shape and strides that it points to. It owns no elements.
struct Borrowed {
  dltensor tensor;
  void* context;
  void (*destroy)(Borrowed*);
  std::vector<std::int64_t> layout;
};

nb::object new_alias(const dltensor& on_device) {
  auto alias = std::make_unique<Borrowed>(Borrowed{
      on_device, nullptr, [](Borrowed* self) { std::default_delete<Borrowed>()(self); }, {}});
  for (const auto part : {shape_of(on_device), strides_of(on_device)})
    alias->layout.insert(alias->layout.end(), part.begin(), part.end());
  alias->tensor.device = {nb::device::cpu::value, 0};
  alias->tensor.shape = alias->layout.data();
  alias->tensor.strides = alias->layout.data() + on_device.ndim;
  return own_torch->from_dlpack(nb::steal(PyCapsule_New(alias.release(), "dltensor", nullptr)));
}

nb::object alias_of(const dltensor& on_device) {
  thread_local std::string key;
  key.clear();
  const auto add = [](auto values) {
    key.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
  };
  add(std::span(&on_device.data, 1));
  add(std::span(&on_device.byte_offset, 1));
  add(std::span(&on_device.dtype, 1));
  add(shape_of(on_device));
  add(strides_of(on_device));
  auto& aliases = own_torch->aliases;
  if (const auto found = aliases.find(key); found != aliases.end()) return found->second;
  std::string own_key = key;  // Python may run anything from here on
  nb::object alias = new_alias(on_device);
  if (aliases.size() >= kMostAliases) std::exchange(aliases, {}).clear();
  return aliases.emplace(std::move(own_key), std::move(alias)).first->second;
}

bool is_lazily_changed(nb::handle tensor) {
  return tensor.attr(own_torch->is_conj)().is(Py_True) ||
         tensor.attr(own_torch->is_neg)().is(Py_True);
}

nb::tuple tuple_of(std::span<const std::int64_t> numbers) {
  nb::list all;
  for (const std::int64_t number : numbers) all.append(number);
  return nb::tuple(all);
}

bool has_no_gaps(const dltensor& tensor) {
  std::size_t bytes = item_bytes_of(tensor);
  for (const std::int64_t length : shape_of(tensor)) bytes *= static_cast<std::size_t>(length);
  const Access access = access_to(tensor, false);
  return access.bytes == bytes && access.run_bytes == 0;
}

}  // namespace

bool Operands::is_tensor(nb::handle value) {
  return PyType_IsSubtype(Py_TYPE(value.ptr()),
                          reinterpret_cast<PyTypeObject*>(own_torch->tensor_type.ptr())) != 0;
}

void Operands::note_device(int device) {
  if (std::ranges::find(devices, device) == devices.end()) devices.push_back(device);
}

void Operands::note_use(nb::handle tensor, bool writes) {
  note_use(tensor, access_to(tensor_in(capsule_of(tensor).first), writes));
}

// Each storage gets a number, since its address may have been another's.
void Operands::note_use(nb::handle tensor, Access access) {
  if (access.bytes == 0) return;
  if (access.address == 0)
    throw std::runtime_error("a kernel was given a tensor whose storage has been freed");
  const nb::object kept = tensor.attr(own_torch->untyped_storage)().attr(own_torch->dict);
  if (PyObject* const number = PyDict_GetItem(kept.ptr(), own_torch->number.ptr())) {
    access.allocation = nb::cast<std::uint64_t>(nb::handle(number));
  } else {
    kept[own_torch->number] = access.allocation = ++own_torch->allocations;
  }
  accesses.push_back(std::move(access));
}

nb::object Operands::lower(nb::handle value, bool writes) {
  if (is_tensor(value)) return lower_tensor(value, writes);
  if (nb::isinstance<nb::list>(value)) {
    nb::list lowered;
    for (const nb::handle each : nb::borrow<nb::list>(value)) lowered.append(lower(each, writes));
    return lowered;
  }
  if (!value.type().is(own_torch->device_type)) return nb::borrow(value);
  const auto [host, index] = nb::cast<std::pair<nb::object, int>>(own_torch->lower_device(value));
  if (index != kHost) note_device(index);
  return host;
}

nb::object Operands::lower_tensor(nb::handle tensor, bool writes) {
  const int device = nb::cast<int>(tensor.attr(own_torch->get_device)());
  nb::object host = nb::borrow(tensor);
  // A kernel takes a lone number from the host.
  if (device != kHost || writes || nb::cast<int>(tensor.attr(own_torch->dim)()) != 0)
    note_device(device);
  if (device != kHost) {
    const auto [capsule, has_dtype] = capsule_of(tensor);
    note_use(tensor, access_to(tensor_in(capsule), writes));
    const bool is_own = writes && may_resize_;
    host = is_own ? new_alias(tensor_in(capsule)) : alias_of(tensor_in(capsule));
    if (is_own || !has_dtype || is_lazily_changed(tensor))
      host = own_torch->host_form(tensor, host);
  }
  if (writes) written.emplace_back(nb::borrow(tensor), host);
  return host;
}

nb::object Operands::lift(nb::handle value, int device) {
  if (is_tensor(value)) return lift_tensor(value, device);
  if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value))
    return nb::borrow(value);
  nb::list lifted;
  for (const nb::handle each : value) lifted.append(lift(each, device));
  return nb::isinstance<nb::list>(value) ? nb::object(lifted) : nb::tuple(lifted);
}

nb::object Operands::lift_tensor(nb::handle host, int device) {
  for (const auto& [given, lowered] : written) {
    if (lowered.is(host)) return given;
  }
  nb::object source = capsule_of(host).first;
  if (!has_no_gaps(tensor_in(source)) || is_lazily_changed(host))
    source = capsule_of(own_torch->packed(host)).first;
  const dltensor& layout = tensor_in(source);
  const auto arguments = nb::make_tuple(tuple_of(shape_of(layout)), tuple_of(strides_of(layout)),
                                        host.attr(own_torch->dtype));
  nb::object tensor = device == nb::cast<int>(own_torch->current_device())
                          ? own_torch->made_here(*arguments)
                          : own_torch->made_on(device, *arguments);
  Access access = access_to(layout, true);
  access.address = nb::cast<std::uintptr_t>(tensor.attr(own_torch->data_ptr)());
  copies_.push_back({access.address, std::move(source)});
  note_use(tensor, std::move(access));
  return tensor;
}

std::tuple<Mark, LocalDevice::Tickets, PyRace> Operands::launch(LocalDevice& device,
                                                                model::StreamId stream,
                                                                std::uint32_t origin,
                                                                bool is_kernel) {
  for (Access& access : accesses) {
    access.origin = origin;
    access.excuses_reuse = is_kernel;
  }
  LocalDevice::Launched launched = device.launch(stream, std::exchange(accesses, {}));
  PyRace found;
  for (const auto& [earlier, later] : launched.races) {
    found = {
        {earlier.origin, earlier.writes},
        {later.origin, later.writes},
        earlier.allocation != later.allocation && earlier.allocation != 0 && later.allocation != 0};
  }
  return {Mark{std::move(launched.work)}, std::move(launched.needs), found};
}

void Operands::make_copies() {
  for (const Copy& copy : std::exchange(copies_, {})) {
    const Access source = access_to(tensor_in(copy.source), false);
    model::copy_bytes(reinterpret_cast<std::byte*>(copy.to),
                      reinterpret_cast<const std::byte*>(source.address), source.bytes);
  }
}

void bind_operands(nb::module_& module) {
  nb::class_<Operands>(module, "Operands")
      .def(nb::init<bool>(), "may_resize"_a = false)
      .def_static(
          "use_torch",
          [](const nb::object& from) { own_torch = std::make_unique<Torch>(from).release(); })
      .def_ro("devices", &Operands::devices)
      .def_rw("written", &Operands::written,
              nb::for_getter(nb::sig("def written(self) -> list[tuple[typing.Any, typing.Any]]")))
      .def_prop_ro("has_uses", [](const Operands& self) { return !self.accesses.empty(); })
      .def("note_use", nb::overload_cast<nb::handle, bool>(&Operands::note_use))
      .def("lower", &Operands::lower, "value"_a.none(), "writes"_a)
      .def("lift", &Operands::lift, "value"_a.none(), "device"_a)
      .def("make_copies", &Operands::make_copies);
}

}  // namespace ranksim::python
