// Sluice and the kernel's TCP through one slow link. It prints their shares, and fails if either has less
// than a quarter. It needs root; and for netem, which many kernels lack, scripts/guest.
#include <arpa/inet.h>
#include <fmt/format.h>
#include <netinet/tcp.h>

#include <CLI/CLI.hpp>
#include <atomic>
#include <thread>

#include "core/environment.hpp"
#include "core/error.hpp"
#include "sluice/sluice.hpp"
#include "tests/support/support.hpp"

namespace sluice::test {
namespace {

using namespace std::chrono_literals;

constexpr const char* far_ip = "10.78.0.2";

struct Case {
  double megabits = 10;  // slow enough that an emulated processor fills it
  std::string queue = "netem " + environment("SLUICE_NETEM").value_or("delay 2ms limit 50");
  std::string tcp = "cubic";
  bool at_sender = false;
  double tcp_lead = 0;
  double warm_up = 2;
  double seconds = 8;
};

// A sender, a router and a receiver.
struct Route {
  explicit Route(const Case& asked) {
    join(sender, router);
    join(router, receiver, {.name = "far", .address_a = "10.78.0.1/24", .address_b = "10.78.0.2/24"});
    sender.run({"ip", "route", "add", "default", "via", TwoHosts::ip_b});
    receiver.run({"ip", "route", "add", "default", "via", "10.78.0.1"});
    router.run({"sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward"});
    sender.run({"ethtool", "-K", "wire", "tso", "off", "gso", "off", "tx-udp-segmentation", "off"});
    (asked.at_sender ? sender : router)
        .run({"sh", "-c",
              fmt::format("tc qdisc add dev {} root {} rate {}mbit", asked.at_sender ? "wire" : "far",
                          asked.queue, asked.megabits)});
  }

  Host sender;
  Host router;
  Host receiver;
};

// Each end blocks in a thread of its own, so that only the kernel decides the pace.
class TcpFlow {
 public:
  TcpFlow(const Route& route, const std::string& algorithm) : out_(open_on(route.sender)) {
    const sockaddr_in name{.sin_family = AF_INET, .sin_port = htons(5001), .sin_addr{inet_addr(far_ip)}};
    const auto* const address = reinterpret_cast<const sockaddr*>(&name);
    const Fd listener = open_on(route.receiver);
    if (setsockopt(out_.get(), IPPROTO_TCP, TCP_CONGESTION, algorithm.data(), socklen_t(algorithm.size())) !=
        0)
      fail_system(fmt::format("choose TCP's {}", algorithm));
    if (bind(listener.get(), address, sizeof name) != 0 || listen(listener.get(), 1) != 0 ||
        connect(out_.get(), address, sizeof name) != 0) {
      fail_system("connect by TCP");
    }
    in_ = Fd(accept(listener.get(), nullptr, nullptr));
  }
  TcpFlow(const TcpFlow&) = delete;
  TcpFlow& operator=(const TcpFlow&) = delete;
  ~TcpFlow() {
    for (const Fd* end : {&out_, &in_}) shutdown(end->get(), SHUT_RDWR);
  }

  void start() {
    writer_ = std::jthread([this] {
      for (const Chunk chunk{}; send(out_.get(), chunk.data(), chunk.size(), MSG_NOSIGNAL) > 0;) {
      }
    });
    reader_ = std::jthread([this] {
      Chunk chunk;
      for (ssize_t size = 0; (size = recv(in_.get(), chunk.data(), chunk.size(), 0)) > 0;) bytes_ += size;
    });
  }
  std::int64_t take_bytes() { return bytes_.exchange(0); }

 private:
  using Chunk = std::array<std::byte, 64 << 10>;

  static Fd open_on(const Host& host) {
    const auto visit = host.enter();
    return Fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  }

  Fd out_;
  Fd in_;
  std::atomic<std::int64_t> bytes_ = 0;
  std::jthread writer_;
  std::jthread reader_;
};

// The assist thread moves the bytes, and the caller only tops the flow up.
class SluiceFlow {
 public:
  explicit SluiceFlow(const Route& route)
      : sender_(open_on(route.sender, "udp:wire")), receiver_(open_on(route.receiver, "udp:far")) {}

  void start() {
    peer_ = sender_.connect(receiver_.address());
    for (int count = 0; count < 128; ++count) post();
  }

  // Returns the bytes that arrived meanwhile.
  std::int64_t run_for(double seconds) {
    std::int64_t bytes = 0;
    const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
    while (std::chrono::steady_clock::now() < end) {
      std::this_thread::sleep_for(50ms);
      for (Completion done; sender_.poll({&done, 1}) != 0;) {
      }
      for (Completion done; receiver_.poll({&done, 1}) != 0; post()) bytes += std::int64_t(done.status.size);
    }
    return bytes;
  }

 private:
  static Endpoint open_on(const Host& host, const std::string& rail) {
    const auto visit = host.enter();
    return Endpoint({.rails{rail}, .same_host = false});
  }

  void post() {
    receiver_.post_receive({}, any_peer, any_tag, arrived_);
    sender_.post_send({}, peer_, Tag{}, message_);
  }

  std::vector<std::byte> message_ = std::vector<std::byte>(128 << 10);
  std::vector<std::byte> arrived_ = message_;
  Endpoint sender_;
  Endpoint receiver_;
  Peer peer_{};
};

bool each_keeps_a_quarter(const Case& asked) {
  const Route route(asked);
  SluiceFlow sluice(route);
  TcpFlow tcp(route, asked.tcp);
  if (asked.tcp_lead >= 0) tcp.start();
  sluice.run_for(asked.tcp_lead);
  sluice.start();
  sluice.run_for(-asked.tcp_lead);
  if (asked.tcp_lead < 0) tcp.start();
  sluice.run_for(asked.warm_up);

  tcp.take_bytes();
  const double whole = asked.megabits * 1e6 / 8 * asked.seconds;
  const double ours = double(sluice.run_for(asked.seconds)) / whole;
  const double theirs = double(tcp.take_bytes()) / whole;
  fmt::print("{} Mbit/s, {} at the {}, {} {:+} s ahead: Sluice has {:.0f}% of the link, and TCP {:.0f}%\n",
             asked.megabits, asked.queue, asked.at_sender ? "sender" : "router", asked.tcp, asked.tcp_lead,
             100 * ours, 100 * theirs);
  return std::min(ours, theirs) >= 0.25;
}

}  // namespace
}  // namespace sluice::test

int main(int count, char** arguments) try {
  sluice::test::Case asked;
  CLI::App app("Measures the shares of Sluice and TCP on one slow link.");
  app.option_defaults()->always_capture_default();
  app.add_option("--megabits", asked.megabits, "The link's rate")->check(CLI::PositiveNumber);
  app.add_option("--queue", asked.queue, "A qdisc that takes a rate, such as 'tbf burst 3000 limit 75000'");
  app.add_option("--tcp", asked.tcp, "TCP's congestion control");
  app.add_flag("--at-sender", asked.at_sender, "Put the queue on the senders' own host, not on a router");
  app.add_option("--tcp-lead", asked.tcp_lead, "Seconds by which TCP starts first; negative for Sluice");
  app.add_option("--warm-up", asked.warm_up, "Seconds from the later start to the measurement");
  app.add_option("--seconds", asked.seconds, "Of the measurement")->check(CLI::PositiveNumber);
  CLI11_PARSE(app, count, arguments);
  return sluice::test::each_keeps_a_quarter(asked) ? 0 : 1;
} catch (const std::exception& error) {
  fmt::print(stderr, "beside_tcp: {}\n", error.what());
  return 2;
}
