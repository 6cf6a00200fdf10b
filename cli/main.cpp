#include "ranksim/main.hpp"

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/validate.hpp"

int ranksim::main(int argc, const char* const* argv) {
  return cli::guarded([&]() -> int {
    const std::optional<cli::Arguments> arguments = cli::parse_arguments(argc, argv);
    if (!arguments) return cli::kClean;
    switch (arguments->command) {
      case cli::Command::run: return cli::run_command(*arguments);
      case cli::Command::fuzz: return cli::fuzz_command(*arguments);
      case cli::Command::replay: return cli::replay_command(*arguments);
      case cli::Command::validate: return cli::validate_command(*arguments);
      case cli::Command::exec: return cli::exec_command(*arguments);
      case cli::Command::list: break;
    }
    return cli::list_command();
  });
}
