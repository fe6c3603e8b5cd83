// Sluice and the kernel's TCP through one slow link. It needs netem, which scripts/guest has, and an idle
// machine.
#include <arpa/inet.h>
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <thread>

#include "core/environment.hpp"
#include "sluice/sluice.hpp"
#include "tests/support/support.hpp"

namespace sluice::test {
namespace {

using namespace std::chrono_literals;

// Slow enough that an emulated processor fills it.
constexpr double megabits = 10;

Fd tcp_socket(const Host& host) {
  const auto visit = host.enter();
  return Fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
}

TEST(BesideTcp, EachKeepsAQuarterOfTheLink) {
  const TwoHosts hosts;
  const std::string queue = environment("SLUICE_NETEM").value_or("delay 2ms limit 50");
  hosts.a.run({"ethtool", "-K", "wire", "tso", "off", "gso", "off", "tx-udp-segmentation", "off"});
  hosts.a.run({"sh", "-c", fmt::format("tc qdisc add dev wire root netem rate {}mbit {}", megabits, queue)});

  const auto endpoint_on = [](const Host& host) {
    const auto visit = host.enter();
    return Endpoint({.rails{"udp:wire"}, .same_host = false});
  };
  Endpoint sender = endpoint_on(hosts.a);
  Endpoint receiver = endpoint_on(hosts.b);

  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(5001), .sin_addr{inet_addr(TwoHosts::ip_b)}};
  const Fd listener = tcp_socket(hosts.b);
  const Fd out = tcp_socket(hosts.a);
  ASSERT_EQ(bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  ASSERT_EQ(listen(listener.get(), 1), 0);
  ASSERT_EQ(connect(out.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  const Fd in(accept(listener.get(), nullptr, nullptr));

  // The endpoints' assist thread moves the bytes, and this one only tops both flows up.
  const std::vector<std::byte> message(64 << 10);
  std::vector<std::byte> arrived(message.size());
  const Peer peer = sender.connect(receiver.address());
  const auto post = [&] {
    receiver.post_receive({}, any_peer, any_tag, arrived);
    sender.post_send({}, peer, Tag{}, message);
  };
  for (int count = 0; count < 64; ++count) post();
  std::array<std::byte, 16 << 10> scratch{};
  const auto run_for = [&](std::chrono::seconds length) {
    std::array<double, 2> bytes{};
    for (const auto end = std::chrono::steady_clock::now() + length;
         std::chrono::steady_clock::now() < end;) {
      while (send(out.get(), scratch.data(), scratch.size(), MSG_DONTWAIT) > 0) {
      }
      for (ssize_t size = 0; (size = recv(in.get(), scratch.data(), scratch.size(), MSG_DONTWAIT)) > 0;)
        bytes[1] += double(size);
      for (Completion done; receiver.poll({&done, 1}) != 0; post()) bytes[0] += double(done.status.size);
      std::this_thread::sleep_for(20ms);
    }
    for (double& share : bytes) share *= 8e-6 / megabits / double(length.count());
    return bytes;
  };
  run_for(2s);
  const auto [ours, theirs] = run_for(8s);
  fmt::print("{}: Sluice has {:.0f}% of the link, and TCP {:.0f}%\n", queue, 100 * ours, 100 * theirs);
  EXPECT_GE(ours, 0.25);
  EXPECT_GE(theirs, 0.25);
}

}  // namespace
}  // namespace sluice::test
