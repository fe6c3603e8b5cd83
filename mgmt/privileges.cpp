#include "mgmt/privileges.hpp"

#include <absl/strings/numbers.h>
#include <cap-ng.h>
#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <vector>

#include "core/error.hpp"

namespace sluice::mgmt {
namespace {

// The kernel takes the largest for "unchanged".
std::optional<std::uint32_t> parse_id(const std::string& text) {
  std::uint32_t id = 0;
  if (!absl::SimpleAtoi(text, &id) || id == ~std::uint32_t{0}) return std::nullopt;
  return id;
}

}  // namespace

User find_user(const std::string& text) {
  const auto number = parse_id(text);
  if (const passwd* const entry = number ? getpwuid(*number) : getpwnam(text.c_str())) {
    return {entry->pw_uid, entry->pw_gid};
  }
  if (number) return {*number, *number};
  fail(Errc::invalid_argument, "there is no user '{}'; make one with `useradd --system`, or name another",
       text);
}

gid_t find_group(const std::string& text) {
  if (const auto number = parse_id(text)) return *number;
  if (const group* const entry = getgrnam(text.c_str())) return entry->gr_gid;
  fail(Errc::invalid_argument, "there is no group '{}'; make one with `groupadd`, or name another", text);
}

std::optional<User> default_user() {
  const passwd* const entry = geteuid() == 0 ? getpwnam("sluice") : nullptr;
  if (entry == nullptr) return std::nullopt;
  return User{entry->pw_uid, entry->pw_gid};
}

void become(const User& user, bool keep_devices) {
  if (user.uid == geteuid()) return;
  std::vector<unsigned> kept;
  capng_get_caps_process();
  for (const unsigned capability : {CAP_NET_ADMIN, CAP_NET_RAW, CAP_IPC_LOCK, CAP_BPF}) {
    if (keep_devices && capng_have_capability(CAPNG_PERMITTED, capability) != 0) kept.push_back(capability);
  }
  capng_clear(CAPNG_SELECT_CAPS);
  for (const unsigned capability : kept) {
    capng_update(CAPNG_ADD, CAPNG_EFFECTIVE, capability);
    capng_update(CAPNG_ADD, CAPNG_PERMITTED, capability);
  }
  const capng_flags_t groups = getpwuid(user.uid) != nullptr ? CAPNG_INIT_SUPP_GRP : CAPNG_DROP_SUPP_GRP;
  if (capng_change_id(static_cast<int>(user.uid), static_cast<int>(user.gid), groups) != 0) {
    fail(Errc::system_failure, "cannot become user {}: {}; start sluiced as root, or leave out --user",
         user.uid, errno_text());
  }
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

}  // namespace sluice::mgmt
