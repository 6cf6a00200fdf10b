#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "ranksim/error.hpp"
#include "ranksim/run.hpp"
#include "sim/scenario/case_file.hpp"
#include "sim/scenario/declaration.hpp"
#include "sim/scenario/files.hpp"
#include "sim/scenario/json_text.hpp"
#include "sim/scenario/spelling.hpp"

namespace ranksim::scenario {
namespace {

using Json = nlohmann::json;
using Origin = ScalarType::Origin;

// A value, and where it stands in the file.
struct Field {
  const Json& json;
  std::string path;

  [[noreturn]] void refuse(std::string_view problem) const {
    throw InputError(path.empty() ? std::string(problem) : fmt::format("{}: {}", path, problem));
  }

  [[noreturn]] void expected(std::string_view what) const {
    constexpr std::size_t kLongest = 40;
    const std::string found = json.is_structured() ? (json.is_array() ? "a list" : "an object")
                                                   : json.dump(-1, ' ', true);
    refuse(fmt::format("expected {}, found {}{}", what, found.substr(0, kLongest),
                       found.size() > kLongest ? "..." : ""));
  }

  [[nodiscard]] Field member(const std::string& key, const Json& value) const {
    return {value, path.empty() ? key : fmt::format("{}.{}", path, key)};
  }

  // Nothing for a field that is absent or null.
  [[nodiscard]] std::optional<Field> find(const std::string& key) const {
    const auto found = object().find(key);
    if (found == json.end() || found->is_null()) return {};
    return member(key, *found);
  }

  [[nodiscard]] Field at(const std::string& key) const {
    if (auto found = find(key)) return *found;
    refuse(fmt::format("the field \"{}\" is missing", key));
  }

  [[nodiscard]] Field at(std::size_t index) const {
    return {json[index], fmt::format("{}[{}]", path, index)};
  }

  [[nodiscard]] const Json& object() const {
    if (!json.is_object()) expected("an object");
    return json;
  }

  [[nodiscard]] std::size_t list_size() const {
    if (!json.is_array()) expected("a list");
    return json.size();
  }

  [[nodiscard]] const std::string& text() const {
    if (!json.is_string()) expected("a string");
    return json.get_ref<const std::string&>();
  }

  // A misspelt field would otherwise be dropped without a word.
  void allow_only(std::initializer_list<std::string_view> keys) const {
    for (const auto& item : object().items()) {
      if (std::find(keys.begin(), keys.end(), item.key()) != keys.end()) continue;
      member(item.key(), item.value())
          .refuse(fmt::format("no such field; there are {}", fmt::join(std::span(keys), ", ")));
    }
  }
};

// As a Python number, whether or not it is in quotes.
std::optional<Scalar> number_in(const Json& json) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned()) return json.get<std::uint64_t>();
  if (json.is_number_integer()) return json.get<std::int64_t>();
  if (json.is_number_float()) return json.get<double>();
  if (!json.is_string()) return {};
  const std::string word = folded(json.get_ref<const std::string&>());
  if (word == "true" || word == "false") return word == "true";
  if (const auto integer = parse_number<std::int64_t>(word)) return *integer;
  if (const auto large = parse_number<std::uint64_t>(word)) return *large;
  if (const auto real = parse_number<double>(word)) return *real;
  return {};
}

Scalar read_number(const Field& field) {
  if (const auto number = number_in(field.json)) return *number;
  field.expected("a number");
}

// Floats may round to their dtype. Nothing else may change.
Scalar read_as(const Field& field, ScalarType type) {
  const Scalar value = read_number(field);
  if (!holds(type, value))
    field.expected(fmt::format("a value that {} can hold", name_of(type.dtype)));
  return {type, value};
}

template <Element T>
T read_or(const Field& object, const std::string& key, T otherwise) {
  const auto field = object.find(key);
  return field ? read_as(*field, numpy_type(dtype_of<T>())).template as<T>() : otherwise;
}

ScalarType read_type(const Field& column) {
  const Field dtype_field = column.at("dtype");
  const std::optional<DType> dtype = parse_dtype(dtype_field.text());
  if (!dtype) dtype_field.expected("a dtype with its width, such as float32, int64 or bool");
  const ScalarType python{Origin::python, *dtype};
  const bool python_has_it = python == kPyBool || python == kPyInt || python == kPyFloat;
  const auto origin = column.find("origin");
  if (!origin) return python_has_it ? python : numpy_type(*dtype);
  const std::string word = folded(origin->text());
  if (word == "numpy" || word == "np") return numpy_type(*dtype);
  if (word == "tensor" || word == "torch") return tensor_type(*dtype);
  if (word != "python" || !python_has_it)
    origin->expected(python_has_it ? "python, numpy or tensor" : "numpy or tensor");
  return python;
}

// A bare list holds keys or Python numbers.
Column read_column(const Field& field, const std::string& name) {
  Column column;
  column.name = name;
  if (field.json.is_array()) {
    const bool keys = std::all_of(field.json.begin(), field.json.end(),
                                  [](const Json& item) { return item.is_string(); });
    for (std::size_t i = 0; i < field.json.size(); ++i) {
      keys ? column.keys.push_back(field.at(i).text())
           : column.numbers.push_back(read_number(field.at(i)));
    }
    return column;
  }
  field.allow_only({"dtype", "origin", "values"});
  const ScalarType type = read_type(field);
  const Field values = field.at("values");
  for (std::size_t i = 0; i < values.list_size(); ++i)
    column.numbers.push_back(read_as(values.at(i), type));
  return column;
}

Batch read_batch(const Field& field) {
  std::vector<Column> columns;
  for (const auto& item : field.object().items()) {
    columns.push_back(read_column(field.member(item.key(), item.value()), item.key()));
  }
  try {
    return Batch(std::move(columns));
  } catch (const InputError& error) {
    field.refuse(error.what());
  }
}

Case read_case(const Field& root) {
  Case input;
  input.seed = read_or<std::uint64_t>(root, "seed", 0);
  input.sum_order = read_or<std::uint64_t>(root, "sum_order", 0);
  if (const auto parameters = root.find("parameters")) {
    for (const auto& item : parameters->object().items()) {
      input.parameters[item.key()] = read_number(parameters->member(item.key(), item.value()));
    }
  }
  const Field shards = root.at("shards");
  if (shards.list_size() == 0 || shards.list_size() > kMaxRanks) {
    shards.refuse(fmt::format("a case has 1 to {} ranks, not {}", kMaxRanks, shards.list_size()));
  }
  for (std::size_t rank = 0; rank < shards.list_size(); ++rank) {
    const Field shard = shards.at(rank);
    for (std::size_t i = 0; i < shard.list_size(); ++i)
      input.batches.push_back(read_batch(shard.at(i)));
    input.shard_ends.push_back(input.batches.size());
  }
  return input;
}

void check_header(const Field& root, const std::string& path, std::string_view wanted) {
  const Field format = root.at("format");
  if (format.text() == "ranksim-report")
    throw OtherKindOfFile("format: this is a report; its \"case_file\" names the case");
  if (folded(format.text()) != "ranksim-case") format.expected("\"ranksim-case\"");
  const Field version = root.at("version");
  if (read_number(version) > kCaseFileVersion)
    version.refuse("a later ranksim wrote this file; upgrade to read it");
  if (read_number(version) != kCaseFileVersion) version.expected("1");
  const Field kind = root.at("kind");
  const std::string word = folded(kind.text());
  if (word == wanted) return;
  if (word == "scenario")
    throw OtherKindOfFile(
        fmt::format("kind: a C++ scenario's case runs with: ranksim replay {}", shell_word(path)));
  if (word == "script")
    throw OtherKindOfFile(
        fmt::format("kind: a script's case runs with: ranksim-torch replay {}", shell_word(path)));
  if (word == "function")
    throw OtherKindOfFile(
        "kind: a Python function's case runs when you give case=FILE to its check or check_metric");
  kind.expected("scenario, script or function");
}

Json parse_json(const std::string& text) {
  if (trimmed(text).empty()) throw InputError("the file is empty");
  std::vector<std::set<std::string>> keys;
  const auto refuse_repeats = [&](int /*depth*/, Json::parse_event_t event, const Json& parsed) {
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key &&
        !keys.back().insert(parsed.get<std::string>()).second) {
      throw InputError(fmt::format("the field {} is given twice", parsed.dump(-1, ' ', true)));
    }
    return event == Json::parse_event_t::key || event == Json::parse_event_t::object_start ||
           event == Json::parse_event_t::array_start;
  };
  try {
    // With a callback the parser goes through a list again for each object that it keeps there.
    [[maybe_unused]] const Json nothing_kept = Json::parse(text, refuse_repeats);
    return Json::parse(text);
  } catch (const Json::exception& error) {
    constexpr std::size_t kLongest = 200;
    const std::string_view what = error.what();
    throw InputError(fmt::format("not valid JSON: {}", what.substr(what.find(']') + 2, kLongest)));
  }
}

CaseFile read_fields(const Field& root, const std::string& path) {
  check_header(root, path, "scenario");
  root.allow_only({"format", "version", "kind", "scenario", "fixed", "finding", "rules", "strict",
                   "seed", "sum_order", "parameters", "shards", "comment"});
  CaseFile file{.path = path,
                .scenario = root.at("scenario").text(),
                .fixed_twin = read_or(root, "fixed", false),
                .strict = read_or(root, "strict", false),
                .input = read_case(root)};
  if (const auto rules = root.find("rules")) {
    const auto named = parse_name(rules->text(), Rules::gloo);
    if (!named) rules->expected("nccl or gloo");
    file.rules = *named;
  }
  if (const auto finding = root.find("finding")) {
    finding->allow_only({"kind", "message"});
    file.finding = parse_name(finding->at("kind").text(), FindingKind::nondeterminism);
    if (!file.finding) finding->at("kind").expected("a kind of finding");
    if (const auto message = finding->find("message")) file.message = message->text();
  }
  return file;
}

// Python writes a byte that is not UTF-8 as half of a surrogate pair, which only it can read back.
std::string without_surrogates(std::string json) {
  for (std::size_t at = 0; (at = json.find("\\ud", at)) != std::string::npos; at += 2)
    json[at + 2] = 'e';
  return json;
}

// The errors of `read` get the file's name.
template <class Read>
auto naming(const std::string& path, Read read) {
  try {
    return read();
  } catch (const OtherKindOfFile& other) {
    throw OtherKindOfFile(fmt::format("{}: {}", path, other.what()));
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path, error.what()));
  }
}

}  // namespace

CaseFile parse_case_file(std::string text, const std::string& path) {
  return naming(path, [&] {
    const std::string json = tidy_json(std::move(text));
    if (json.find("\\ud") != std::string::npos)
      check_header({parse_json(without_surrogates(json)), ""}, path, "scenario");
    return read_fields({parse_json(json), ""}, path);
  });
}

std::string read_case_json(const std::filesystem::path& path, std::string_view kind) {
  std::string text = read_file(path, kMostCaseFileBytes);
  return naming(path.string(), [&] {
    std::string json = tidy_json(std::move(text));
    check_header({parse_json(without_surrogates(json)), ""}, path.string(), kind);
    return json;
  });
}

bool is_case_text(std::string text) {
  try {
    const Json json = parse_json(without_surrogates(tidy_json(std::move(text))));
    return folded(Field{json, ""}.at("format").text()) == "ranksim-case";
  } catch (const InputError&) {
    return false;
  }
}

CaseFile read_case_file(const std::filesystem::path& path) {
  return parse_case_file(read_file(path, kMostCaseFileBytes), path.string());
}

}  // namespace ranksim::scenario
