// Ports on loopback, and hosts of a test's own.
#pragma once

#include <cstdint>
#include <string>

#include "core/fd.hpp"
#include "tests/support/process.hpp"

// Ends a test that cannot run here. It is skipped, except in CI, which must be able to run everything.
#define SLUICE_SKIP(reason)                                                  \
  do {                                                                       \
    if (::sluice::test::in_ci()) FAIL() << "CI must not skip: " << (reason); \
    GTEST_SKIP() << (reason);                                                \
  } while (false)

// Put this first in a test, or a SetUp, that makes a Host.
#define SLUICE_REQUIRE_NAMESPACES() \
  if (!::sluice::test::can_make_hosts()) SLUICE_SKIP("making network namespaces needs root")

namespace sluice::test {

bool in_ci();
bool can_make_hosts();

// Free for both UDP and TCP, never picked by the kernel, and given to no other test while this one lives.
std::uint16_t free_port();

// A network namespace with loopback up. It has no name, so even a killed test leaves nothing behind.
class Host {
 public:
  // While it lives, the thread that made it is inside the host. Sockets and threads stay where they
  // were made. /sys still describes the real machine; in a child (Launch::host) it describes the host.
  class [[nodiscard]] Visit {
   public:
    explicit Visit(const Host& host);
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit();

   private:
    Fd home_;
  };

  Host();

  Visit enter() const { return Visit(*this); }
  // Runs a command such as {"ip", "link", ...} inside, returns its output, and throws if it fails.
  std::string run(const Command& command) const;
  // Names the namespace, to `ip ... netns PATH` and `nsenter --net=PATH`.
  [[nodiscard]] const std::string& path() const { return path_; }
  // Moves a process that has one thread inside for good.
  void adopt_process() const;

 private:
  void join() const;

  Fd namespace_;
  std::string path_;
};

struct Link {
  std::string name = "wire";  // at both ends
  std::string address_a = "10.77.0.1/24";
  std::string address_b = "10.77.0.2/24";  // either may be empty, for none
  int mtu = 1500;
};

// Joins two hosts by a veth pair, and returns once it has carrier.
void join(const Host& a, const Host& b, const Link& link = {});

// The same network as scripts/two-hosts makes.
struct TwoHosts {
  static constexpr const char* ip_a = "10.77.0.1";
  static constexpr const char* ip_b = "10.77.0.2";

  explicit TwoHosts(const Link& link = {}) { join(a, b, link); }

  Host a;
  Host b;
};

}  // namespace sluice::test
