#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "sim/os/shared.hpp"
#include "sim/os/stopwatch.hpp"

namespace ranksim::real {

using os::Backoff;

// Where the ranks of a real run leave things for one another. Each key is set once, and is made of
// letters, digits, '-' and '_'.
class Store {
 public:
  virtual ~Store() = default;

  virtual void set(const std::string& key, std::string_view value) = 0;
  [[nodiscard]] virtual std::optional<std::string> find(const std::string& key) = 0;

  // Waits for a key. `between_polls` may end the wait by throwing or exiting.
  std::string get(const std::string& key, const std::function<void()>& between_polls);
};

// For ranks that are forked from one process. It has no name, so nothing can be left behind.
class MemoryStore final : public Store {
 public:
  void set(const std::string& key, std::string_view value) override;
  [[nodiscard]] std::optional<std::string> find(const std::string& key) override;

 private:
  // Append-only and without a lock, since any writer may be killed at any time.
  struct Entry {
    std::size_t offset;
    std::size_t key_size;
    std::size_t value_size;
    bool ready;  // read and written atomically
  };

  // Left uninitialised: fresh shared memory is zero, and takes room only where it is touched.
  struct Table {
    std::atomic<std::size_t> entries_taken;
    std::atomic<std::size_t> bytes_taken;
    std::array<Entry, std::size_t{1} << 20> entries;
    std::array<char, std::size_t{1} << 30> bytes;
  };

  os::Shared<Table> table_;
};

}  // namespace ranksim::real
