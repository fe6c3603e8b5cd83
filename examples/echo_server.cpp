// A server whose clients come and go. It sends each message back, and sleeps in epoll beside another
// descriptor, here one for SIGINT and SIGTERM. Run `echo_server 7733`, then `ping_pong 7733 HOST`.
#include <sys/epoll.h>
#include <sys/signalfd.h>

#include <array>
#include <csignal>
#include <iostream>
#include <sluice/sluice.hpp>
#include <system_error>
#include <unordered_map>
#include <vector>

namespace {

class EchoServer {
 public:
  explicit EchoServer(std::uint16_t port) : endpoint_({.port = port}) {
    for (std::size_t slot = 0; slot < slots_.size(); ++slot) receive(slot);
    endpoint_.publish("echo");
  }

  [[nodiscard]] int descriptor() const { return endpoint_.descriptor(); }

  // Does one batch of work. True when the caller may sleep until the descriptor is readable.
  bool step() {
    std::array<sluice::Completion, 32> completions;
    const std::size_t count = endpoint_.poll(completions);
    for (const sluice::Completion& completion : std::span(completions).first(count)) handle(completion);
    return count == 0 && endpoint_.arm();
  }

 private:
  // A slot goes round: a receive from anyone, a send back, and a receive again.
  void handle(const sluice::Completion& completion) {
    using Kind = sluice::Completion::Kind;
    const sluice::Status& status = completion.status;
    const auto slot = static_cast<std::size_t>(completion.context);
    if (status.error == sluice::Errc::daemon_lost) throw std::runtime_error("the daemon has gone");
    if (completion.kind == Kind::departure) {
      std::cout << "a client left after " << messages_from_[status.peer]
                << " messages: " << describe(status.error) << std::endl;
      messages_from_.erase(status.peer);
    } else if (completion.kind == Kind::receive && status.ok()) {
      ++messages_from_[status.peer];
      endpoint_.post_send(completion.context, status.peer, status.tag, {slots_[slot].data(), status.size});
    } else {
      receive(slot);  // a failure here is that client's alone
    }
  }

  void receive(std::size_t slot) {
    endpoint_.post_receive(sluice::Context{slot}, sluice::any_peer, sluice::any_tag, slots_[slot]);
  }

  std::vector<std::array<std::byte, 4096>> slots_{64};  // first, to outlive the operations that use them
  sluice::Endpoint endpoint_;
  std::unordered_map<sluice::Peer, std::size_t> messages_from_;
};

int checked(int result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

int stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return checked(signalfd(-1, &signals, 0));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: echo_server PORT");
  const int stop = stop_signals();
  EchoServer server(static_cast<std::uint16_t>(std::stoi(argv[1])));

  const int epoll = checked(epoll_create1(0));
  for (const int descriptor : {stop, server.descriptor()}) {
    epoll_event interest{.events = EPOLLIN, .data{.fd = descriptor}};
    checked(epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, &interest));
  }
  std::cout << "ready" << std::endl;
  for (;;) {
    const bool idle = server.step();
    epoll_event event{};
    if (epoll_wait(epoll, &event, 1, idle ? -1 : 0) == 1 && event.data.fd == stop) return 0;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
