#include "tests/support/daemon.hpp"

#include <netinet/in.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "core/error.hpp"
#include "tests/support/network.hpp"

namespace sluice::test {
namespace {

Fd tcp_socket(const Host* host) {
  std::optional<Host::Visit> visit;
  if (host != nullptr) visit.emplace(*host);
  Fd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval limit{.tv_sec = std::chrono::duration_cast<std::chrono::seconds>(patience).count()};
  setsockopt(fd.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  return fd;
}

std::optional<std::string> value_of(std::string_view flag, const Command& arguments) {
  const auto found = std::find(arguments.begin(), arguments.end(), flag);
  if (arguments.end() - found < 2) return std::nullopt;
  return found[1];
}

std::uint16_t choose_port(const Command& arguments, const Host* host) {
  if (const auto given = value_of("--port", arguments)) return static_cast<std::uint16_t>(std::stoi(*given));
  return host != nullptr ? default_port : free_port();
}

}  // namespace

std::string two_cores() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed) != 0) cores.push_back(core);
  }
  return cores.size() < 2 ? "" : fmt::format("{},{}", cores[0], cores[1]);
}

std::optional<std::string> scrape(std::uint16_t port, const Host* host) {
  const Fd server = tcp_socket(host);
  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr{htonl(INADDR_LOOPBACK)}};
  constexpr std::string_view request = "GET /metrics HTTP/1.0\r\n\r\n";
  if (connect(server.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      send(server.get(), request.data(), request.size(), MSG_NOSIGNAL) < 0) {
    return std::nullopt;
  }
  std::string reply;
  std::array<char, 4096> piece{};
  while (const ssize_t size = TEMP_FAILURE_RETRY(read(server.get(), piece.data(), piece.size()))) {
    if (size < 0) return std::nullopt;
    reply.append(piece.data(), size);
  }
  const std::size_t gap = reply.find("\r\n\r\n");
  if (gap == std::string::npos || reply.find(" 200 ") != reply.find(' ')) return std::nullopt;
  return reply.substr(gap + 4);
}

std::optional<double> find_metric(std::string_view metrics, std::string_view name) {
  std::optional<double> sum;
  std::istringstream lines{std::string(metrics)};
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(name) && line.find_first_of("{ ", name.size()) == name.size()) {
      sum = sum.value_or(0) + std::stod(line.substr(line.rfind(' ')));
    }
  }
  return sum;
}

Daemon::Daemon(const Command& arguments, const Launch& launch)
    : launch_(launch),
      socket_(value_of("--socket", arguments).value_or(directory_ / "sluiced.sock")),
      port_(choose_port(arguments, launch.host)),
      metrics_port_(free_port()),
      command_(command_line(arguments)),
      process_(std::make_unique<Process>(command_, launch)) {
  await_ready();
}

void Daemon::await_ready() const {
  if (!eventually([&] { return !process_->running() || scrape(metrics_port_, launch_.host); }) ||
      !process_->running()) {
    fail(Errc::daemon_lost, "sluiced did not become ready: {}{}", process_->out(), process_->err());
  }
}

Command Daemon::successor(const Command& more) const {
  Command command = command_;
  command.insert(command.end(), more.begin(), more.end());
  command.emplace_back("--takeover");
  return command;
}

double Daemon::take_over(const Command& more) {
  constexpr std::string_view said = "with a pause of ";
  auto next = std::make_unique<Process>(successor(more), launch_);
  if (!next->wait_for_output(said) || !process_->wait().ok()) {
    fail(Errc::daemon_lost, "the takeover failed: {}and before it: {}", next->err(), process_->err());
  }
  process_ = std::move(next);
  await_ready();
  const std::string log = process_->err();
  return std::stod(log.substr(log.find(said) + said.size()));
}

Command Daemon::command_line(const Command& arguments) const {
  Command command{built("bin/sluiced"), "--metrics", fmt::format("127.0.0.1:{}", metrics_port_)};
  const auto unless_given = [&](const std::string& flag, const std::string& value) {
    if (!value_of(flag, arguments)) command.insert(command.end(), {flag, value});
  };
  unless_given("--socket", socket_);
  unless_given("--port", std::to_string(port_));
  unless_given("--rail", "udp:lo");
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

std::string Daemon::metrics() const {
  if (auto text = scrape(metrics_port_, launch_.host)) return *text;
  fail(Errc::daemon_lost, "sluiced does not answer on /metrics: {}", process_->err());
}

double Daemon::metric(std::string_view name) const {
  if (const auto value = find_metric(metrics(), name)) return *value;
  fail(Errc::name_not_found, "sluiced exports no {}", name);
}

}  // namespace sluice::test
