#include "real/interrupts.hpp"

namespace ranksim::real {
namespace {

volatile std::sig_atomic_t held_signal = 0;

}  // namespace

InterruptGuard::InterruptGuard() {
  struct sigaction hold {};
  hold.sa_handler = [](int signal) { held_signal = signal; };
  for (std::size_t i = 0; i < kSignals.size(); ++i) {
    sigaction(kSignals.at(i), nullptr, &previous_.at(i));
    if (previous_.at(i).sa_handler != SIG_IGN) sigaction(kSignals.at(i), &hold, nullptr);
  }
}

InterruptGuard::~InterruptGuard() {
  for (std::size_t i = 0; i < kSignals.size(); ++i)
    sigaction(kSignals.at(i), &previous_.at(i), nullptr);
  if (held_signal != 0) raise(held_signal);
}

void InterruptGuard::check() {
  if (held_signal != 0) throw Interrupted();
}

void InterruptGuard::leave_to_parent() {
  for (const int signal : kSignals) std::signal(signal, signal == SIGINT ? SIG_IGN : SIG_DFL);
}

}  // namespace ranksim::real
