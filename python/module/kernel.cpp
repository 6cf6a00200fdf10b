// The path that nearly every kernel takes. ranksim._rank.device.kernels has all the others.

#include <map>
#include <tuple>
#include <unordered_map>

#include "python/module/operands.hpp"

namespace ranksim::python {
namespace {

using torch::LocalDevice;

// Finds the innermost frame of the user's own, or else the innermost function.
class OwnLines {
 public:
  using Line = std::pair<const PyObject*, int>;  // a code object and an instruction

  explicit OwnLines(nb::object is_own_file) : is_own_file_(std::move(is_own_file)) {}

  Line find() {
    Line innermost{};
    for (auto frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
         frame.is_valid() && !frame.is_none(); frame = frame.attr(back_)) {
      const nb::object code = nb::steal(reinterpret_cast<PyObject*>(
          PyFrame_GetCode(reinterpret_cast<PyFrameObject*>(frame.ptr()))));
      auto known = codes_.find(code.ptr());
      if (known == codes_.end()) {
        const bool is_own = nb::cast<bool>(is_own_file_(code.attr("co_filename")));
        known = codes_.try_emplace(code.ptr(), code, is_own).first;
      }
      if (known->second.second) return {code.ptr(), nb::cast<int>(frame.attr(instruction_))};
      if (innermost.first == nullptr) innermost = {code.ptr(), -1};
    }
    return innermost;
  }

 private:
  nb::object is_own_file_;
  nb::str back_{"f_back"}, instruction_{"f_lasti"};
  std::unordered_map<const PyObject*, std::pair<nb::object, bool>> codes_;
};

// What all kernels share.
struct Setting {
  Setting(LocalDevice& given_device, const nb::object& from)
      : device(given_device),
        lines(from.attr("is_own_file")),
        describe(from.attr("Operator")),
        raw_stream(from.attr("raw_stream")),
        number_of(from.attr("number_of")),
        settle(from.attr("settle")),
        narrows_on_host(from.attr("narrows_on_host")),
        thread(from.attr("thread")),
        without_overrides(from.attr("without_overrides")) {}

  LocalDevice& device;
  OwnLines lines;
  nb::object describe, raw_stream, number_of, settle, narrows_on_host, thread, without_overrides;
  nb::str enter{"__enter__"}, exit{"__exit__"}, is_unseen{"is_unseen"};
};

class Kernel {
 public:
  Kernel(Setting& setting, std::string name) : setting_(setting), name_(std::move(name)) {}

  nb::object call(const nb::args& args, const nb::kwargs& kwargs) {
    if (!general_) learn();
    const nb::object guard = setting_.without_overrides();
    guard.attr(setting_.enter)();
    const auto leave = [&] { guard.attr(setting_.exit)(nb::none(), nb::none(), nb::none()); };
    try {
      nb::object result = run_if_plain(args, kwargs);
      if (!result) result = general_.attr("run")(args, kwargs);
      leave();
      return result;
    } catch (...) {
      leave();
      throw;
    }
  }

 private:
  // Not before its first use, since a program uses few of them.
  void learn() {
    nb::object general = setting_.describe(name_);
    on_host_ = general.attr("plain_form");
    writes_ = nb::cast<std::vector<bool>>(general.attr("writes"));
    needs_tensor_at_ = nb::cast<std::vector<std::size_t>>(general.attr("needs_tensor_at"));
    general_ = std::move(general);
  }

  // Null if it is not, and then nothing has happened.
  nb::object run_if_plain(const nb::args& args, const nb::kwargs& kwargs) {
    if (on_host_.is_none() || setting_.thread.attr(setting_.is_unseen).is(Py_True) ||
        setting_.narrows_on_host().is(Py_True))
      return {};
    for (const std::size_t place : needs_tensor_at_) {
      if (place < args.size() && !args[place].is_none() && !Operands::is_tensor(args[place]))
        return {};
    }
    Operands operands;
    nb::list host_args;
    for (std::size_t i = 0; i < args.size(); ++i)
      host_args.append(operands.lower(args[i], writes_[i]));
    const nb::dict host_kwargs;
    for (const auto& [name, value] : kwargs) host_kwargs[name] = operands.lower(value, false);
    if (operands.devices.size() != 1) return {};

    const int device = operands.devices.front();
    const model::StreamId stream =
        LocalDevice::stream_id(device, nb::cast<std::uint64_t>(setting_.raw_stream(device)));
    const std::uint32_t origin = origin_on(stream);
    launch(operands, stream, origin);
    nb::object result;
    try {
      result = on_host_(*host_args, **host_kwargs);
    } catch (const nb::python_error& error) {
      result = general_.attr("recover")(error.value(), nb::cast(operands), host_args, host_kwargs);
    }
    result = operands.lift(result, device);
    if (!operands.accesses.empty()) launch(operands, stream, origin);
    operands.make_copies();
    return result;
  }

  std::uint32_t origin_on(model::StreamId stream) {
    const auto key = std::pair(setting_.lines.find(), stream);
    if (const auto known = origins_.find(key); known != origins_.end()) return known->second;
    const auto origin = nb::cast<std::uint32_t>(setting_.number_of(general_.attr("name"), stream));
    return origins_[key] = origin;
  }

  void launch(Operands& operands, model::StreamId stream, std::uint32_t origin) {
    const auto [work, needs, race] = operands.launch(setting_.device, stream, origin, true);
    if (race || !needs.empty()) setting_.settle(needs, race);
  }

  Setting& setting_;
  std::string name_;
  nb::object general_;
  nb::object on_host_;
  std::vector<bool> writes_;
  std::vector<std::size_t> needs_tensor_at_;
  std::map<std::pair<OwnLines::Line, model::StreamId>, std::uint32_t> origins_;
};

}  // namespace

void bind_kernel(nb::module_& module) {
  nb::class_<Setting>(module, "KernelSetting").def(nb::init<LocalDevice&, const nb::object&>());
  nb::class_<Kernel>(module, "Kernel")
      .def(nb::init<Setting&, std::string>(), nb::keep_alive<1, 2>())
      .def("__call__", &Kernel::call,
           nb::sig("def __call__(self, *args: object, **kwargs: object) -> object"));
}

}  // namespace ranksim::python
