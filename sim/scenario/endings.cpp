#include "sim/scenario/endings.hpp"

#include <cxxabi.h>
#include <fmt/format.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include <cstdlib>
#include <memory>

#include "ranksim/error.hpp"
#include "sim/model/sides.hpp"

namespace ranksim::scenario {
namespace {

std::string name_of_current_type() {
  const std::type_info* const type = abi::__cxa_current_exception_type();
  if (type == nullptr) return "an unknown exception";
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(type->name(), nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : type->name();
}

}  // namespace

model::Fault fault_of_current_exception(std::string_view verb) {
  if (abi::__cxa_current_exception_type() == nullptr) return {.what = "called std::terminate"};
  try {
    throw;
  } catch (const Error& error) {
    return {.what = fmt::format("{} an error: {}", verb, error.what()),
            .at = {model::frame_of(error.site())}};
  } catch (const std::exception& error) {
    return {.what = fmt::format("{} {}: {}", verb, name_of_current_type(), error.what())};
  } catch (const char* text) {  // NOLINT(misc-throw-by-value-catch-by-reference)
    return {.what = fmt::format("{} \"{}\"", verb, text)};
  } catch (...) {
    return {.what = fmt::format("{} {}", verb, name_of_current_type())};
  }
}

std::string describe_time_up(double time_s) {
  return fmt::format("the run was still going when its --time of {} s was up", time_s);
}

std::string describe_exit(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  const int signal = WTERMSIG(status);
  return fmt::format("was killed by signal {} ({}){}", signal, strsignal(signal),
                     signal == SIGKILL ? ", as the kernel does when memory runs out" : "");
}

}  // namespace ranksim::scenario
