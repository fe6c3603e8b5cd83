// Checks of the cluster key: that the file is sound, and that those who need it have it.
#include <fmt/core.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "dataplane/crypto/key_file.hpp"
#include "dataplane/crypto/key_watch.hpp"
#include "sluice/status.hpp"
#include "tools/sluice/doctor/checks.hpp"

namespace sluice::doctor {
namespace {

bool may_read(const passwd& user, const struct stat& file) {
  if (user.pw_uid == 0) return true;
  if (user.pw_uid == file.st_uid) return (file.st_mode & S_IRUSR) != 0;
  int count = NGROUPS_MAX;
  std::vector<gid_t> groups(count);
  groups.resize(std::max(getgrouplist(user.pw_name, user.pw_gid, groups.data(), &count), 0));
  return (file.st_mode & S_IRGRP) != 0 && std::ranges::count(groups, file.st_gid) != 0;
}

Finding check_contents(const std::string& path, bool daemon_encrypts) {
  if (daemon_encrypts && access(path.c_str(), R_OK) != 0 && errno == EACCES) {
    return {Level::note, "key",
            fmt::format("this user may not read {}, which the daemon's clients need not", path),
            "run this as root to check it"};
  }
  if (daemon_encrypts && !std::filesystem::is_regular_file(path)) {
    return {Level::warning, "key", fmt::format("the daemon took its key from {}, which is no file now", path),
            "put the key in a file, so that it can be rotated and the daemon upgraded"};
  }
  try {
    return {Level::ok, "key",
            fmt::format("{} has {}", path, dataplane::summary(dataplane::KeyWatch(path).keys()))};
  } catch (const Error& error) {
    const std::string line = error.what();  // the cause, and then the remedy
    const std::size_t split = line.rfind("; ");
    return {Level::problem, "key", line.substr(0, split),
            split == std::string::npos ? "copy the file from another node" : line.substr(split + 2)};
  }
}

}  // namespace

void check_key(const Setup& setup, Findings& findings) {
  const std::string in_use = setup.daemons_key_file.value_or("");
  const std::string& path = in_use.empty() ? setup.key_file : in_use;
  if (path.empty()) {
    return findings.push_back({Level::note, "key", "there is none, so the network must be trusted",
                               "make one with `sluice keygen` and name it in `key_file`, if it is not"});
  }
  findings.push_back(check_contents(path, !in_use.empty()));
  if (!setup.key_file.empty() && setup.key_file != path)
    findings.push_back(check_contents(setup.key_file, false));  // the next start takes that one
  if (setup.daemons_key_file && in_use.empty()) {
    findings.push_back({Level::problem, "key",
                        fmt::format("the daemon was started without {}, and sends in the clear", path),
                        "name it in `key_file`, and systemctl restart sluiced"});
  }
  // The daemon first reads it as root, so this would show only at the next rotation.
  struct stat file {};
  // Only one that root starts changes its user.
  const passwd* const user = geteuid() == 0 ? getpwnam(setup.user.c_str()) : nullptr;
  if (user == nullptr || stat(path.c_str(), &file) != 0 || may_read(*user, file)) return;
  findings.push_back(
      {Level::warning, "key",
       fmt::format("the daemon's user, {}, may not read it, and would miss a rotation", setup.user),
       fmt::format("give it the group {} and the mode 640", user->pw_gid)});
}

}  // namespace sluice::doctor
