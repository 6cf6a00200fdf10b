#include "real/store.hpp"

#include <algorithm>
#include <chrono>

namespace ranksim::real {

std::string Store::get(const std::string& key, const std::function<void()>& between_polls) {
  for (Backoff backoff;; backoff.pause()) {
    if (auto value = find(key)) return std::move(*value);
    between_polls();
  }
}

void MemoryStore::set(const std::string& key, std::string_view value) {
  const std::size_t index = table_->entries_taken++;
  const std::size_t offset = table_->bytes_taken.fetch_add(key.size() + value.size());
  if (index >= table_->entries.size() ||
      offset + key.size() + value.size() > table_->bytes.size()) {
    throw std::length_error("the ranks' results and addresses are past the limit of 1 GiB");
  }
  std::copy(value.begin(), value.end(), std::copy(key.begin(), key.end(), &table_->bytes[offset]));
  Entry& entry = table_->entries[index];
  entry.offset = offset;
  entry.key_size = key.size();
  entry.value_size = value.size();
  __atomic_store_n(&entry.ready, true, __ATOMIC_RELEASE);
}

std::optional<std::string> MemoryStore::find(const std::string& key) {
  for (std::size_t i = std::min<std::size_t>(table_->entries_taken, table_->entries.size());
       i-- > 0;) {
    const Entry& entry = table_->entries[i];
    if (!__atomic_load_n(&entry.ready, __ATOMIC_ACQUIRE)) continue;
    const char* const start = &table_->bytes[entry.offset];
    if (std::string_view(start, entry.key_size) == key)
      return std::string(start + entry.key_size, entry.value_size);
  }
  return {};
}

}  // namespace ranksim::real
