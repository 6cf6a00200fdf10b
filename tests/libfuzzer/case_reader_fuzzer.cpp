// Any bytes are either refused with an InputError, or read to a case that survives being saved.

#include <cstdlib>

#include "ranksim/error.hpp"
#include "sim/cases/case_file.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ranksim::cases;
  std::string saved;
  try {
    saved = case_file_text(parse_case_file(std::string(data, data + size), "input"));
  } catch (const ranksim::InputError&) {
    return 0;
  }
  if (case_file_text(parse_case_file(saved, "saved")) != saved) std::abort();
  return 0;
}
