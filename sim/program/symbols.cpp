#include "sim/program/symbols.hpp"

#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "sim/program/children.hpp"
#include "sim/scenario/spelling.hpp"

namespace ranksim::program {

namespace {

// Without its arguments and template arguments.
std::string bare_name(std::string function) {
  constexpr std::string_view kUnnamed = "(anonymous namespace)::";
  for (std::size_t at = 0; (at = function.find(kUnnamed)) != std::string::npos;)
    function.erase(at, kUnnamed.size());
  if (function.ends_with("operator()") || function.find("}::operator()") != std::string::npos)
    return "a lambda";
  return function.substr(0, function.find_first_of("<("));
}

}  // namespace

class Symbols::Reader {
 public:
  explicit Reader(const std::string& module) {
    std::array<int, 2> ends{-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
    line_ = process::Descriptor::checked(ends[0], "cannot talk to addr2line");
    const process::Descriptor theirs(ends[1]);
    const process::Descriptor nowhere = open_null();
    start_child(
        {"addr2line", "--addresses", "--functions", "--inlines", "--demangle", "-e", module}, {},
        {theirs.get(), theirs.get(), nowhere.get()});
  }

  // Empty if there is no addr2line. The address 0 marks the end of the answer.
  process::Stack frames_at(std::uintptr_t offset) {
    const std::string question = fmt::format("{:#x}\n0\n", offset);
    send(line_.get(), question.data(), question.size(), MSG_NOSIGNAL);
    read_line();
    process::Stack frames;
    for (std::string function = read_line(); !function.empty() && !function.starts_with("0x");
         function = read_line()) {
      std::string place = read_line();
      place.resize(std::min(place.find(" (discriminator"), place.size()));
      const std::size_t colon = place.rfind(':');
      const int line = scenario::parse_number<int>(place.substr(colon + 1)).value_or(0);
      const std::string file = std::filesystem::path(place.substr(0, colon)).lexically_normal();
      const bool library = line == 0 || file.starts_with("/usr/include/") ||
                           file.find("/include/c++/") != std::string::npos ||
                           file.find("/cuda_runtime") != std::string::npos;
      frames.push_back({file, line, bare_name(function), {}, library});
    }
    read_line();
    read_line();
    return frames;
  }

 private:
  std::string read_line() {
    std::string text;
    for (char letter = 0; read(line_.get(), &letter, 1) == 1 && letter != '\n';) text += letter;
    return text;
  }

  process::Descriptor line_;  // addr2line ends when it closes
};

Symbols::Symbols() = default;
Symbols::~Symbols() = default;

process::Stack Symbols::stack_of(const std::vector<process::DeviceStep::Address>& addresses) {
  process::Stack stack;
  for (const auto& [module, offset] : addresses) {
    const auto [entry, is_new] = known_.try_emplace({module, offset});
    if (is_new) {
      std::unique_ptr<Reader>& reader = readers_[module];
      if (!reader) reader = std::make_unique<Reader>(module);
      entry->second = reader->frames_at(offset);
    }
    for (const Frame& frame : entry->second) {
      if (!frame.library) stack.push_back(frame);
    }
  }
  if (!stack.empty() || addresses.empty()) return stack;
  const auto& [module, offset] = addresses.front();
  const process::Stack& found = known_.at({module, offset});
  shortfall_ = found.empty() ? "install addr2line, from binutils, to get source lines"
                             : "build the program with -g to get source lines";
  return {{fmt::format("{}+{:#x}", module, offset),
           0,
           found.empty() ? "" : found.front().function,
           {},
           true}};
}

}  // namespace ranksim::program
