#include "sim/os/scratch_layer.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <mntent.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <memory>
#include <set>
#include <stdexcept>

namespace ranksim::os {
namespace {

namespace fs = std::filesystem;

// The layer is put together on top of this folder, which is not needed meanwhile.
constexpr const char* kWorkshop = "/dev/pts";

// In the layer alone.
constexpr const char* kMarker = "/.ranksim-scratch";

bool lies_below(const fs::path& path, const fs::path& folder) {
  return path != folder &&
         std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
             folder.end();
}

std::set<fs::path> mount_points() {
  const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent("/proc/self/mounts", "r"), endmntent);
  check_call(table != nullptr, "cannot list the mounts");
  std::set<fs::path> points;
  while (const mntent* const entry = getmntent(table.get())) points.insert(entry->mnt_dir);
  return points;
}

void write_setting(const char* path, const std::string& text) {
  const auto file = Descriptor::checked(open(path, O_WRONLY | O_CLOEXEC), path);
  check_call(write_all(file.get(), text), path);
}

// Returns whether that took a user namespace, in which the user stays who they are.
bool leave_real_mounts() {
  const uid_t user = geteuid();
  const gid_t group = getegid();
  const bool is_unprivileged = unshare(CLONE_NEWNS) != 0;
  if (is_unprivileged) {
    check_call(unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0, "cannot make a user namespace");
    write_setting("/proc/self/setgroups", "deny");
    write_setting("/proc/self/uid_map", fmt::format("{0} {0} 1", user));
    write_setting("/proc/self/gid_map", fmt::format("{0} {0} 1", group));
  }
  check_call(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0,
             "cannot have mounts of its own");
  return is_unprivileged;
}

std::string path_of(const Descriptor& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

class Builder {
 public:
  explicit Builder(const std::vector<std::string>& busy) : busy_(busy) {
    check_call(mount("ranksim", kWorkshop, "tmpfs", 0, "mode=755") == 0, "cannot mount a tmpfs");
    fs::create_directory(root_);
    cover("/");
    if (overlays_ == 0) throw std::runtime_error("cannot mount an overlay");
    mount(nullptr, kWorkshop, nullptr, MS_UNBINDABLE, nullptr);  // so that /dev comes without it
    for (const char* folder : {"/dev", "/proc", "/sys"}) share(folder);
    mount(nullptr, kWorkshop, nullptr, MS_PRIVATE, nullptr);
    cover("/dev/shm");
  }

  void share(const fs::path& path) const {
    check_call(mount(path.c_str(), inside(path).c_str(), nullptr, MS_BIND | MS_REC, nullptr) == 0,
               path.c_str());
  }

  void put_in_place() const {
    fs::create_directory(inside(kMarker));
    check_call(mount(root_.c_str(), "/", nullptr, MS_MOVE, nullptr) == 0, "cannot change the root");
  }

 private:
  [[nodiscard]] fs::path inside(const fs::path& path) const { return root_ / path.relative_path(); }

  // No real file can be written through what this leaves, whatever fails on the way.
  void cover(const fs::path& path) {
    std::error_code ignored;
    if (path == "/proc" || path == "/sys" || path == "/dev") return;
    if (!fs::is_directory(path, ignored)) return lend_file(path);
    if (!overlay(path)) return rebuild(path);
    fs::path last;
    for (const fs::path& point : mounts_) {
      if (!lies_below(point, path) || (!last.empty() && lies_below(point, last))) continue;
      cover(last = point);
    }
  }

  bool overlay(const fs::path& path) {
    const Descriptor lower(open(path.c_str(), O_PATH | O_CLOEXEC));  // a name may hold commas
    const fs::path upper = fmt::format("{}/{}", kWorkshop, ++attempts_);
    const fs::path work = upper.string() + "-work";
    fs::create_directory(work);
    copy_folder(path, upper);
    if (is_unprivileged_) prepare_busy_folders(path, upper);
    const std::string settings =
        fmt::format("lowerdir={},upperdir={},workdir={},{}", path_of(lower), upper.string(),
                    work.string(), is_unprivileged_ ? "userxattr" : "redirect_dir=on");
    if (mount("ranksim", inside(path).c_str(), "overlay", 0, settings.c_str()) != 0) return false;
    ++overlays_;
    return true;
  }

  // An overlay cannot copy a folder of another user's for a file that is written below it.
  void prepare_busy_folders(const fs::path& path, const fs::path& upper) const {
    for (const fs::path folder : busy_) {
      if (!lies_below(folder, path)) continue;
      fs::path part;
      for (const fs::path& name : folder.lexically_relative(path)) {
        part /= name;
        copy_folder(path / part, upper / part);
      }
    }
  }

  // Without privileges, a folder that has mounts below it takes no overlay. Its entries each do.
  void rebuild(const fs::path& path) {
    std::error_code error;
    if (mount("ranksim", inside(path).c_str(), "tmpfs", 0, nullptr) != 0) return;
    for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
      const fs::path copy = inside(entry.path());
      if (entry.is_symlink(error)) {
        fs::copy_symlink(entry.path(), copy, error);
      } else if (entry.is_directory(error)) {
        copy_folder(entry.path(), copy);
        cover(entry.path());
      } else if (std::ofstream(copy)) {
        lend_file(entry.path());
      }
    }
  }

  // To be read only.
  void lend_file(const fs::path& path) const {
    const fs::path copy = inside(path);
    struct statvfs about {};
    if (statvfs(path.c_str(), &about) != 0 ||
        mount(path.c_str(), copy.c_str(), nullptr, MS_BIND, nullptr) != 0)
      return;
    const auto locked = about.f_flag & (MS_NOSUID | MS_NODEV | MS_NOEXEC);
    check_call(mount(nullptr, copy.c_str(), nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY | locked,
                     nullptr) == 0,
               path.c_str());
  }

  static void copy_folder(const fs::path& from, const fs::path& to) {
    std::error_code ignored;
    fs::create_directory(to, ignored);
    fs::permissions(to, fs::status(from, ignored).permissions() | fs::perms::owner_all, ignored);
  }

  const std::vector<std::string>& busy_;
  bool is_unprivileged_ = leave_real_mounts();
  std::set<fs::path> mounts_ = mount_points();
  fs::path root_ = fs::path(kWorkshop) / "root";
  int attempts_ = 0;
  int overlays_ = 0;
};

}  // namespace

ScratchLayer::ScratchLayer(const std::vector<std::string>& shared,
                           const std::vector<std::string>& busy) {
  std::array<int, 2> ends{};
  check_call(pipe2(ends.data(), O_CLOEXEC) == 0, "cannot make a pipe");
  const Descriptor reading(ends[0]);
  Descriptor writing(ends[1]);
  if (holder_.emplace().pid() == 0) {
    std::string problem = "\n";
    try {
      Builder builder(busy);
      for (const std::string& folder : shared) builder.share(folder);
      builder.put_in_place();
    } catch (const std::exception& error) {
      problem = error.what();
    }
    static_cast<void>(write_all(writing.get(), problem));
    syscall(SYS_close_range, 0, ~0U, 0);  // or it would keep its parent's sockets and pipes open
    while (true) pause();
  }
  writing = {};
  std::string answer(512, '\0');
  ssize_t got = 0;
  while ((got = read(reading.get(), answer.data(), answer.size())) < 0 && errno == EINTR) {
  }
  answer.resize(static_cast<std::size_t>(std::max<ssize_t>(got, 0)));
  if (answer != "\n") throw std::runtime_error(answer.empty() ? "its process ended" : answer);
}

void ScratchLayer::enter(pid_t holder) {
  const fs::path own = "/proc/self/ns/user";
  const fs::path theirs = fmt::format("/proc/{}/ns", holder);
  const auto join = [&](const char* name) {
    const auto space = Descriptor::checked(open((theirs / name).c_str(), O_RDONLY | O_CLOEXEC),
                                           "cannot find the scratch layer");
    check_call(setns(space.get(), 0) == 0, "cannot enter the scratch layer");
  };
  if (fs::read_symlink(own) != fs::read_symlink(theirs / "user")) join("user");
  join("mnt");
  if (!fs::exists(kMarker))
    throw std::runtime_error("the scratch layer is not at the root, as in a chroot");
}

}  // namespace ranksim::os
