// Who the daemon runs as.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace sluice::mgmt {

struct User {
  uid_t uid = 0;
  gid_t gid = 0;
};

// By name or by number. Both throw Error.
User find_user(const std::string& text);
gid_t find_group(const std::string& text);

// The user `sluice`, if this process is root's and the host has one.
std::optional<User> default_user();

// For good, and for every thread. With `keep_devices`, the calling thread and those that it starts keep what
// it takes to tend and reopen a device: the capabilities NET_ADMIN, NET_RAW, IPC_LOCK and BPF. Throws Error.
void become(const User& user, bool keep_devices);

}  // namespace sluice::mgmt
