#include "sim/api/endings.hpp"

#include <cxxabi.h>
#include <fmt/format.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <memory>

#include "ranksim/error.hpp"
#include "sim/model/diagnosis/sides.hpp"

namespace ranksim::api {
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

}  // namespace ranksim::api
