#pragma once

#include <string>
#include <vector>

#include "ranksim/finding.hpp"

namespace ranksim::model {

// A word in the calling code that may say which value a call carries.
struct Key {
  std::string slot;      // the variable that holds it; the same on every rank
  std::string text;      // "loss"
  bool selects = false;  // a mapping holds the call's value under it
  bool stores = false;   // the result is filed under it
  bool packs = false;    // it names one element, of a mapping with the same keys on every rank
  bool literal = false;  // a number in it is never the rank's own, as in a parameter's name

  friend bool operator==(const Key&, const Key&) = default;
};

// What a host that can look into the calling program knows of a call. All of it may be empty.
struct Caller {
  std::string name;          // the call as it was written: "all_gather_object"
  std::vector<Frame> stack;  // innermost first
  std::vector<Key> keys;
  std::string dtype_origin;  // words that follow "was made": "at a.py:3 by tensor, from a float"
  std::string shape_origin;
  bool pickled = false;  // the data stands for Python objects
  std::string state{};   // the metric's state that is being synced: "BinaryAUROC.preds"
  std::string part{};    // of a model, for which a framework made the call: "Net.head"

  friend bool operator==(const Caller&, const Caller&) = default;
};

// A kernel or a call that uses some memory of a GPU.
struct StreamUse {
  std::string name;    // "cat"
  std::string stream;  // "the default stream"
  std::vector<Frame> stack;
  bool writes = false;
};

// Two of them that nothing orders.
struct StreamRace {
  StreamUse earlier;
  StreamUse later;
  bool is_reused = false;  // the memory was freed, and given to another tensor
};

// The innermost frame of the user's own, or else the innermost. Null if there are none.
[[nodiscard]] inline const Frame* own_frame(const std::vector<Frame>& stack) {
  for (const Frame& frame : stack) {
    if (!frame.library) return &frame;
  }
  return stack.empty() ? nullptr : &stack.front();
}

}  // namespace ranksim::model
