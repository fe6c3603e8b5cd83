#include "tests/support/network.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <mutex>
#include <sstream>

#include "core/environment.hpp"
#include "core/error.hpp"

namespace sluice::test {
namespace {

// Below the kernel's ephemeral range.
constexpr int first_port = 20000;
constexpr int port_count = 12000;

template <class SocketAddress>
Fd bound_socket(int family, int type, const SocketAddress& address) {
  Fd socket(::socket(family, type | SOCK_CLOEXEC, 0));
  if (bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return {};
  return socket;
}

bool is_free(std::uint16_t port) {
  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr{htonl(INADDR_LOOPBACK)}};
  return bound_socket(AF_INET, SOCK_DGRAM, address) && bound_socket(AF_INET, SOCK_STREAM, address);
}

// An abstract socket is a lock that dies with its holder.
Fd reserve(std::uint16_t port) {
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to(&address.sun_path[1], "sluice-test-port-{}", port);
  return bound_socket(AF_UNIX, SOCK_DGRAM, address);
}

Fd current_namespace() {
  Fd fd(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC));
  if (!fd) fail_system("open this thread's network namespace");
  return fd;
}

void bring_up(const Host& host, const std::string& link, const std::string& address) {
  if (!address.empty()) host.run({"ip", "address", "add", address, "dev", link});
  host.run({"ip", "link", "set", link, "up"});
}

}  // namespace

bool in_ci() { return environment("CI") == "true"; }

bool can_make_hosts() {
  const auto attempt = [] { _exit(unshare(CLONE_NEWNET | CLONE_NEWNS) == 0 ? 0 : 1); };
  static const bool permitted = Process::fork(attempt).wait().ok();
  return permitted;
}

std::uint16_t free_port() {
  static std::mutex mutex;
  static std::vector<Fd> reservations;
  static unsigned next = static_cast<unsigned>(getpid()) * 31;
  const std::scoped_lock lock(mutex);
  for (int tries = 0; tries < port_count; ++tries) {
    const auto port = static_cast<std::uint16_t>(first_port + next++ % port_count);
    if (Fd reservation = reserve(port); reservation && is_free(port)) {
      reservations.push_back(std::move(reservation));
      return port;
    }
  }
  fail(Errc::limit_exceeded, "no port is free on loopback");
}

Host::Visit::Visit(const Host& host) : home_(current_namespace()) { host.join(); }

Host::Visit::~Visit() { setns(home_.get(), CLONE_NEWNET); }

Host::Host() {
  const Fd home = current_namespace();
  if (unshare(CLONE_NEWNET) != 0) fail_system("make a network namespace");
  namespace_ = current_namespace();
  if (setns(home.get(), CLONE_NEWNET) != 0) fail_system("leave a network namespace");
  path_ = fmt::format("/proc/{}/fd/{}", getpid(), namespace_.get());
  bring_up(*this, "lo", "");
}

// By path, because namespace_ is void in a forked child.
void Host::join() const {
  const Fd fd(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd || setns(fd.get(), CLONE_NEWNET) != 0) fail_system("enter a network namespace");
}

void Host::adopt_process() const {
  join();
  // A sysfs shows the interfaces of the namespace that mounted it.
  if (unshare(CLONE_NEWNS) != 0 || mount("", "/", nullptr, MS_SLAVE | MS_REC, nullptr) != 0 ||
      mount("sysfs", "/sys", "sysfs", 0, nullptr) != 0) {
    fail_system("mount a host's own /sys");
  }
}

std::string Host::run(const Command& command) const {
  const Outcome outcome = test::run(command, {.host = this});
  if (outcome.ok()) return outcome.out;
  std::ostringstream text;
  for (const std::string& word : command) text << word << ' ';
  text << outcome;
  throw Error(Errc::system_failure, text.str());
}

void join(const Host& a, const Host& b, const Link& link) {
  const std::string mtu = std::to_string(link.mtu);
  a.run({"ip", "link", "add", link.name, "mtu", mtu, "type", "veth", "peer", link.name, "mtu", mtu, "netns",
         b.path()});
  bring_up(a, link.name, link.address_a);
  bring_up(b, link.name, link.address_b);
  const auto has_carrier = [&](const Host& host) {
    return host.run({"ip", "link", "show", link.name}).find("state UP") != std::string::npos;
  };
  if (!eventually([&] { return has_carrier(a) && has_carrier(b); })) {
    fail(Errc::timed_out, "{} has no carrier", link.name);
  }
}

}  // namespace sluice::test
