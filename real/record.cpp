#include "real/record.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <stdexcept>

#include "sim/scenario/backend.hpp"

namespace ranksim::real {
namespace {

// So that a record without a result always fits its page.
constexpr std::size_t kLongestText = 700;
constexpr std::size_t kMostExtents = 32;

class Packer {
 public:
  void word(std::uint64_t value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  void text(std::string_view value, std::size_t longest = kLongestText) {
    word(std::min(value.size(), longest));
    bytes.append(value.substr(0, longest));
  }

  std::string bytes;
};

class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : rest_(bytes) {}

  std::uint64_t word() {
    std::uint64_t value = 0;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::string text() { return std::string(take(word())); }

 private:
  std::string_view take(std::size_t size) {
    if (size > rest_.size()) throw std::runtime_error("a rank's record is cut short");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::string_view rest_;
};

}  // namespace

std::string pack(const Record& record) {
  const Side& call = record.last_call;
  Packer out;
  out.word(static_cast<std::uint64_t>(record.stage));
  for (const std::string* text :
       {&record.text, &record.received, &call.call, &call.arguments, &call.label, &call.group}) {
    out.text(*text);
  }
  out.word(call.dtype ? static_cast<std::uint64_t>(*call.dtype) + 1 : 0);
  out.word(std::min(call.shape.size(), kMostExtents));
  for (std::size_t i = 0; i < std::min(call.shape.size(), kMostExtents); ++i)
    out.word(call.shape[i]);
  out.word(call.stack.empty() ? 0 : 1);
  if (!call.stack.empty()) {
    out.text(call.stack[0].file);
    out.word(static_cast<std::uint64_t>(call.stack[0].line));
    out.text(call.stack[0].function);
  }
  out.word(record.result.entries().size());
  for (const auto& [path, value] : record.result.entries()) {
    out.text(path, SIZE_MAX);
    for (const std::uint64_t word : std::bit_cast<std::array<std::uint64_t, 2>>(value))
      out.word(word);
  }
  return std::move(out.bytes);
}

Record unpack(std::string_view bytes) {
  Unpacker in(bytes);
  Record record;
  Side& call = record.last_call;
  record.stage = static_cast<Record::Stage>(in.word());
  for (std::string* text :
       {&record.text, &record.received, &call.call, &call.arguments, &call.label, &call.group}) {
    *text = in.text();
  }
  if (const std::uint64_t dtype = in.word()) call.dtype = static_cast<DType>(dtype - 1);
  for (std::uint64_t left = in.word(); left > 0; --left) call.shape.push_back(in.word());
  if (in.word() != 0) call.stack.push_back({in.text(), static_cast<int>(in.word()), in.text()});
  for (std::uint64_t left = in.word(); left > 0; --left) {
    detail::Access::entries(record.result)
        .push_back({in.text(), std::bit_cast<Scalar>(std::array{in.word(), in.word()})});
  }
  return record;
}

void Log::write(const Record& record) {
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
    if (writes == writes_) return unpack(bytes);
  }
}

}  // namespace ranksim::real
