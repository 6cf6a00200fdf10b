#include "sim/hosts/cuda/machine/symbols.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#ifdef RANKSIM_HAS_ELFUTILS
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#endif

namespace ranksim::cuda {

#ifdef RANKSIM_HAS_ELFUTILS
namespace {

constexpr const char* kHowToGetLines = "build the program with -g to get source lines";

// Adds the functions that hold an address, the innermost first. A lambda's may lie in any other.
bool find_functions(Dwarf_Die& parent, Dwarf_Addr address, std::vector<Dwarf_Die>& found) {
  Dwarf_Die die;
  for (bool more = dwarf_child(&parent, &die) == 0; more; more = dwarf_siblingof(&die, &die) == 0) {
    const bool is_within = find_functions(die, address, found);
    const bool holds = dwarf_haspc(&die, address) > 0;
    if (holds && dwarf_tag(&die) != DW_TAG_lexical_block) found.push_back(die);
    if (holds || is_within) return true;
  }
  return false;
}

Dwarf_Word number_in(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(&die, name, &attribute), &number);
  return number;
}

std::string text_or_empty(const char* text) { return text == nullptr ? "" : text; }

// With its classes and namespaces, and without template arguments.
std::string qualified_name(Dwarf_Die declared) {
  Dwarf_Attribute attribute;
  for (const unsigned link : {DW_AT_abstract_origin, DW_AT_specification})
    dwarf_formref_die(dwarf_attr(&declared, link, &attribute), &declared);
  Dwarf_Die* scopes = nullptr;
  const int count = dwarf_getscopes_die(&declared, &scopes);
  std::string name = text_or_empty(dwarf_diename(&declared));
  const bool is_lambda = name.starts_with("operator()");
  for (int i = 1; i < count - 1; ++i) {
    if (const std::string scope = text_or_empty(dwarf_diename(&scopes[i])); !scope.empty())
      name.insert(0, scope.substr(0, scope.find('<')) + "::");
  }
  std::free(scopes);
  return is_lambda ? "a lambda" : name.substr(0, name.find('<'));
}

Frame frame_in(Dwarf_Die& unit, const char* path, int line, Dwarf_Die& function) {
  Dwarf_Attribute attribute;
  const std::filesystem::path folder =
      text_or_empty(dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute)));
  const std::string file = (folder / text_or_empty(path)).lexically_normal();
  // The stand-ins are known by their files, since a table of lines alone has no namespaces.
  const bool library = line == 0 || file.find("/sim/hosts/cuda/") != std::string::npos ||
                       file.starts_with("/usr/include/") ||
                       file.find("/include/c++/") != std::string::npos ||
                       file.find("/cuda_runtime") != std::string::npos;
  return {file, line, qualified_name(function), {}, library};
}

}  // namespace

class Symbols::Reader {
 public:
  explicit Reader(const std::string& file) {
    unsetenv("DEBUGINFOD_URLS");  // or elfutils would wait for downloads
    module_ = dwfl_report_elf(session_.get(), file.c_str(), file.c_str(), -1, 0, true);
    dwfl_report_end(session_.get(), nullptr, nullptr);
  }

  [[nodiscard]] Elf* elf() const {
    GElf_Addr bias = 0;
    return dwfl_module_getelf(module_, &bias);
  }

  // Unit by unit, since clang leaves out the index of addresses.
  [[nodiscard]] server::Stack frames_at(Dwarf_Addr address) const {
    Dwarf_Addr bias = 0;
    Dwarf_Die* unit = dwfl_module_nextcu(module_, nullptr, &bias);
    while (unit != nullptr && dwarf_haspc(unit, address) <= 0)
      unit = dwfl_module_nextcu(module_, unit, &bias);
    Dwarf_Line* const row = unit == nullptr ? nullptr : dwarf_getsrc_die(unit, address);
    Dwarf_Files* files = nullptr;
    if (row == nullptr || dwarf_getsrcfiles(unit, &files, nullptr) != 0) return {};
    const char* file = dwarf_linesrc(row, nullptr, nullptr);
    int line = 0;
    dwarf_lineno(row, &line);
    std::vector<Dwarf_Die> functions;
    find_functions(*unit, address, functions);
    server::Stack frames;
    for (Dwarf_Die& function : functions) {
      frames.push_back(frame_in(*unit, file, line, function));
      file = dwarf_filesrc(files, number_in(function, DW_AT_call_file), nullptr, nullptr);
      line = static_cast<int>(number_in(function, DW_AT_call_line));
    }
    return frames;
  }

 private:
  static constexpr Dwfl_Callbacks kCallbacks{nullptr, dwfl_standard_find_debuginfo, nullptr,
                                             nullptr};

  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_{dwfl_begin(&kCallbacks), dwfl_end};
  Dwfl_Module* module_;
};

Linkage linkage_of(const std::string& file) {
  const Symbols::Reader reader(file);
  Elf* const elf = reader.elf();
  Linkage linkage;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_entsize == 0) continue;
    Elf_Data* const data = elf_getdata(section, nullptr);
    const auto text_at = [&](std::size_t at) {
      return text_or_empty(elf_strptr(elf, header.sh_link, at));
    };
    GElf_Dyn entry;
    for (int i = 0; gelf_getdyn(data, i, &entry) != nullptr; ++i) {
      if (entry.d_tag == DT_NEEDED) linkage.libraries.push_back(text_at(entry.d_un.d_val));
    }
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(data, i, &symbol) != nullptr; ++i)
      (symbol.st_shndx == SHN_UNDEF ? linkage.imported : linkage.defined)
          .insert(text_at(symbol.st_name));
  }
  return linkage;
}
#else
constexpr const char* kHowToGetLines =
    "install libdw-dev and build ranksim again to get source lines";

class Symbols::Reader {
 public:
  explicit Reader(const std::string& /*file*/) {}
  [[nodiscard]] static server::Stack frames_at(std::uintptr_t /*address*/) { return {}; }
};

Linkage linkage_of(const std::string& /*file*/) { return {}; }
#endif

Symbols::Symbols() = default;
Symbols::~Symbols() = default;

server::Stack Symbols::stack_of(const std::vector<server::DeviceStep::Address>& addresses) {
  server::Stack stack;
  for (const auto& [module, offset] : addresses) {
    const auto [entry, is_new] = known_.try_emplace({module, offset});
    if (is_new) {
      std::unique_ptr<Reader>& reader = readers_[module];
      if (!reader) reader = std::make_unique<Reader>(module);
      entry->second = reader->frames_at(offset);
    }
    // Past our headers, which start a scenario's body, nothing is the user's.
    const auto ours = std::ranges::find_if(entry->second, [](const Frame& frame) {
      return frame.file.find("/include/ranksim/") != std::string::npos;
    });
    std::copy_if(entry->second.begin(), ours, std::back_inserter(stack),
                 [](const Frame& frame) { return !frame.library; });
    if (ours != entry->second.end()) break;
  }
  if (!stack.empty() || addresses.empty()) return stack;
  const auto& [module, offset] = addresses.front();
  shortfall_ = kHowToGetLines;
  return {{fmt::format("{}+{:#x}", module, offset), 0, "", {}, true}};
}

}  // namespace ranksim::cuda
