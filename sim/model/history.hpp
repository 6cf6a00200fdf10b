#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "sim/model/call.hpp"

namespace ranksim::model {

// One rank's last few calls. A call that is repeated takes one entry, so a loop hides nothing.
class History {
 public:
  struct Entry {
    Call call;
    std::uint64_t times = 0;
  };

  static constexpr std::size_t kCapacity = 8;

  void add(const Call& call) {
    if (last_.times != 0 && repeats(last_.call, call)) {
      ++last_.times;
    } else {
      start_entry(call);
    }
  }

  // Null before the first call.
  [[nodiscard]] const Call* last() const { return last_.times == 0 ? nullptr : &last_.call; }

  // Oldest first.
  [[nodiscard]] std::vector<const Entry*> entries() const {
    std::vector<const Entry*> all;
    for (std::size_t i = 0; i < older_.size(); ++i) {
      all.push_back(&older_[(oldest_ + i) % older_.size()]);
    }
    if (last_.times != 0) all.push_back(&last_);
    return all;
  }

 private:
  static bool repeats(const Call& a, const Call& b) {
    return a.signature() == b.signature() && a.group == b.group && a.tag == b.tag &&
           same_site(a.site, b.site) && (a.extras == b.extras || a.extra() == b.extra());
  }

  [[gnu::noinline]] void start_entry(const Call& call) {
    if (older_.size() == kCapacity - 1) {
      older_[oldest_] = std::move(last_);
      if (++oldest_ == older_.size()) oldest_ = 0;
    } else if (last_.times != 0) {
      older_.push_back(std::move(last_));
    }
    last_.call = call;
    last_.times = 1;
  }

  Entry last_;
  std::vector<Entry> older_;  // a ring
  std::size_t oldest_ = 0;
};

}  // namespace ranksim::model
