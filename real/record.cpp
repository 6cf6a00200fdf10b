#include "real/record.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace ranksim::real {

void Log::write(Record record) {
  constexpr std::size_t kLongestText = 700;  // so that a record always fits its page
  for (std::string* text : {&record.text, &record.last_call.label, &record.last_call.group})
    text->resize(std::min(text->size(), kLongestText));
  const std::string bytes = pack(record);
  Page& page = pages_.at((writes_ + 1) % 2);
  page.size = bytes.copy(page.bytes.data(), page.bytes.size());
  ++writes_;
  stage_ = record.stage;
}

Record Log::read() const {
  while (true) {
    const std::uint64_t writes = writes_;
    if (writes == 0) return {};
    const Page& page = pages_.at(writes % 2);
    const std::string bytes(page.bytes.data(), std::min(page.size, page.bytes.size()));
    if (writes == writes_) return unpack<Record>(bytes);
  }
}

}  // namespace ranksim::real
