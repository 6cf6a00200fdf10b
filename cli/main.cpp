#include "ranksim/main.hpp"

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/report_guard.hpp"
#include "cli/validate.hpp"

namespace ranksim::cli {
namespace {

int dispatch(const Arguments& arguments) {
  guard_reports(arguments);
  switch (arguments.command) {
    case Command::run: return run_command(arguments);
    case Command::fuzz: return fuzz_command(arguments);
    case Command::replay: return replay_command(arguments);
    case Command::validate: return validate_command(arguments);
    case Command::exec: return exec_command(arguments);
    case Command::list: break;
  }
  return list_command();
}

}  // namespace
}  // namespace ranksim::cli

int ranksim::main(int argc, const char* const* argv) {
  std::optional<cli::Arguments> arguments;
  return cli::guarded(arguments, [&]() -> int {
    arguments = cli::parse_arguments(argc, argv);
    return arguments ? cli::dispatch(*arguments) : cli::kClean;
  });
}
