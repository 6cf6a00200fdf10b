#include "sim/process/server.hpp"

#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "sim/scenario/endings.hpp"

namespace ranksim::process {
namespace {

using namespace std::chrono_literals;

constexpr auto kInterruptEvery = 50ms;
constexpr double kLeastPatienceWithModuleS = 60;

double seconds_since(Server::Clock::time_point moment) {
  return std::chrono::duration<double>(Server::Clock::now() - moment).count();
}

// A rank takes four descriptors, and the usual soft limit is 1,024.
void allow_many_descriptors() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur =
      std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, rlim_t{8} * kMostProcessRanks));
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

Server::Server(std::function<void()> check_interrupt)
    : check_interrupt_(std::move(check_interrupt)),
      listener_(Socket::listen()),
      poller_(Descriptor::checked(epoll_create1(EPOLL_CLOEXEC), "cannot watch the ranks")) {
  allow_many_descriptors();
  watch(listener_.fd());
}

void Server::watch(int fd) {
  epoll_event event{EPOLLIN, {.fd = fd}};
  epoll_ctl(poller_.get(), EPOLL_CTL_ADD, fd, &event);
}

void Server::relay(Descriptor pipe, Rank rank, int stream) {
  const auto entry =
      relays_.emplace(std::pair(rank, std::abs(stream)), Relay(std::move(pipe), rank, stream));
  open_relays_[entry->second.fd()] = &entry->second;
  watch(entry->second.fd());
}

std::optional<Server::Event> Server::next_event(std::chrono::milliseconds most) {
  std::array<epoll_event, 16> events{};
  const int count = epoll_wait(poller_.get(), events.data(), events.size(),
                               static_cast<int>(std::min(most, kInterruptEvery).count()));
  const auto now = Clock::now();
  if (check_interrupt_ && (count < 0 || now - checked_ > kInterruptEvery)) {
    checked_ = now;
    check_interrupt_();
  }

  // Output comes first, since a rank wrote it before it made its request.
  Actor* asking = nullptr;
  for (const epoll_event& event :
       std::span(events).first(static_cast<std::size_t>(std::max(count, 0)))) {
    const int fd = event.data.fd;
    if (fd == listener_.fd()) {
      std::optional<Socket> socket = listener_.accept();
      if (!socket) continue;
      const pid_t process = socket->peer();
      Actor& actor =
          *actors_.emplace_back(std::make_unique<Actor>(Actor{std::move(*socket), process}));
      by_fd_[actor.socket.fd()] = &actor;
      watch(actor.socket.fd());
    } else if (const auto relay = open_relays_.find(fd); relay != open_relays_.end()) {
      if (relay->second->drain()) continue;
      epoll_ctl(poller_.get(), EPOLL_CTL_DEL, fd, nullptr);
      open_relays_.erase(relay);
    } else if (asking == nullptr) {
      asking = by_fd_.at(fd);
    }
  }
  if (asking == nullptr) return {};

  Descriptor passed;
  std::optional<Request> request = asking->socket.receive<Request>(&passed);
  if (!request) {
    epoll_ctl(poller_.get(), EPOLL_CTL_DEL, asking->socket.fd(), nullptr);
    by_fd_.erase(asking->socket.fd());
    asking->socket = {};
    importers_.erase(asking);
  } else if (const auto* const output = std::get_if<Output>(&*request)) {
    relay(std::move(passed), output->rank, output->stream);
    return {};
  } else if (const auto* const importing = std::get_if<Importing>(&*request)) {
    asking->tells_of_imports = true;
    imported_ = now;
    importers_.erase(asking);
    if (importing->is_on) importers_.insert(asking);
  }
  if (asking->tells_of_imports) return {};
  return Event{*asking, std::move(request)};
}

bool Server::is_overdue(Clock::time_point since, double timeout_s) const {
  return seconds_since(std::max(since, imported_)) >=
         (importers_.empty() ? timeout_s : std::max(timeout_s, kLeastPatienceWithModuleS));
}

void Server::limit_time(double seconds) {
  limited_ = Clock::now();
  time_limit_s_ = seconds;
}

std::optional<std::string> Server::reason_to_stop() const {
  if (!time_limit_s_ || seconds_since(limited_) < *time_limit_s_) return {};
  return scenario::describe_time_up(*time_limit_s_);
}

void Server::flush_output() {
  for (auto& [key, relay] : relays_) {
    relay.drain();
    relay.flush();
  }
}

std::string Server::last_error_line(Rank rank) {
  const auto found = relays_.find({rank, STDERR_FILENO});
  if (found == relays_.end()) return {};
  found->second.drain();
  found->second.flush();
  return found->second.last_line();
}

void Server::forget_ended() {
  std::erase_if(actors_, [](const auto& actor) { return actor->socket.fd() < 0; });
}

bool Server::debug(Rank rank) {
  const auto found = std::find_if(actors_.begin(), actors_.end(), [&](const auto& actor) {
    return actor->identity.rank == rank && actor->state == Actor::State::paused;
  });
  if (found == actors_.end()) return false;
  const Actor& actor = **found;
  actor.socket.send(Answer{.kind = Answer::Kind::debug});
  while (true) {
    const std::optional<Event> event = next_event(kInterruptEvery);
    if (event && &event->actor == &actor) return true;
  }
}

bool Server::abort_paused() {
  bool all_in_reach = true;
  for (const auto& actor : actors_) {
    if (actor->state == Actor::State::paused) {
      actor->socket.send(Answer{.kind = Answer::Kind::abort});
      actor->state = Actor::State::stranger;
    } else if (actor->state == Actor::State::ended) {
      all_in_reach &= actor->socket.fd() >= 0 || actor->is_helper();
    } else {
      all_in_reach &= actor->state <= Actor::State::joined;
    }
  }
  return all_in_reach;
}

}  // namespace ranksim::process
