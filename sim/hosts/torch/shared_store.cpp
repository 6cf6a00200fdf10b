#include "sim/hosts/torch/shared_store.hpp"

#include "sim/os/spelling.hpp"

namespace ranksim::torch {

Response SharedStore::serve(const StoreStep& step) {
  if (step.verb == StoreStep::Verb::get && !values_.contains(step.key)) {
    const auto attempt = [this, step]() -> std::optional<Answer> {
      if (!values_.contains(step.key)) return {};
      return take(step);
    };
    return Pause{.attempt = attempt, .timeout_s = step.timeout_s};
  }
  return take(step);
}

void SharedStore::put(const std::string& key, std::string value) {
  const auto [entry, is_new] = values_.try_emplace(key);
  if (is_new || entry->second != value) ++changes_;
  entry->second = std::move(value);
}

Answer SharedStore::take(const StoreStep& step) {
  using Verb = StoreStep::Verb;
  const auto found = values_.find(step.key);
  Answer answer{.number = found == values_.end() ? 0 : 1};
  const std::string old = found == values_.end() ? "" : found->second;
  switch (step.verb) {
    case Verb::set: put(step.key, step.value); break;
    case Verb::append: put(step.key, old + step.value); break;
    case Verb::add:
      answer.number = os::parse_number<std::int64_t>(old).value_or(0) + step.amount;
      put(step.key, std::to_string(answer.number));
      break;
    case Verb::compare_set:
      if (old == step.expected) put(step.key, step.value);
      answer.text = values_.contains(step.key) ? values_[step.key] : step.expected;
      break;
    case Verb::erase: changes_ += values_.erase(step.key); break;
    case Verb::get: answer.text = old; break;
    case Verb::has: break;
    case Verb::list:
      for (const auto& entry : values_) answer.text.append(entry.first).push_back('\0');
      break;
  }
  return answer;
}

}  // namespace ranksim::torch
