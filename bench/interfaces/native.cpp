// Sluice's own two interfaces, as an event loop would use them.
#include <array>
#include <cstring>
#include <stdexcept>

#include "bench/interfaces/interface.hpp"
#include "sluice/endpoint.hpp"
#include "sluice/sluice.h"

namespace sluice::bench {
namespace {

class Cpp final : public Interface {
 public:
  [[nodiscard]] std::vector<std::byte> address() const override {
    const Address own = endpoint_.address();
    return {own.bytes().begin(), own.bytes().end()};
  }
  void connect(std::span<const std::byte> address) override {
    peer_ = endpoint_.connect(Address::from_bytes(address));
  }

  void send(std::uint64_t tag, std::span<const std::byte> message) override {
    endpoint_.post_send({}, peer_, Tag{tag}, message);
    ++pending_;
  }
  void receive(std::uint64_t tag, std::span<std::byte> buffer) override {
    endpoint_.post_receive({}, peer_, Tag{tag}, buffer);
    ++pending_;
  }
  void wait() override {
    while (pending_ != 0) {
      for (const Completion& done : std::span(completions_).first(endpoint_.wait(completions_))) {
        if (done.kind == Completion::Kind::departure) continue;
        if (done.status.error != Errc::ok) throw std::runtime_error(std::string(describe(done.status.error)));
        --pending_;
      }
    }
  }

 private:
  Endpoint endpoint_;
  Peer peer_{};
  std::size_t pending_ = 0;
  std::array<Completion, completions_per_poll> completions_{};
};

void check(sluice_error error) {
  if (error != SLUICE_OK) throw std::runtime_error(sluice_last_error());
}

class C final : public Interface {
 public:
  C() {
    sluice_endpoint* opened = nullptr;
    check(sluice_open(nullptr, &opened));
    endpoint_.reset(opened);
  }

  [[nodiscard]] std::vector<std::byte> address() const override {
    sluice_address own{};
    check(sluice_own_address(endpoint_.get(), &own));
    const auto bytes = std::as_bytes(std::span(own.bytes));
    return {bytes.begin(), bytes.end()};
  }
  void connect(std::span<const std::byte> address) override {
    sluice_address peer{};
    std::memcpy(peer.bytes, address.data(), std::min(address.size(), sizeof peer.bytes));
    check(sluice_connect(endpoint_.get(), &peer, &peer_));
  }

  void send(std::uint64_t tag, std::span<const std::byte> message) override {
    check(sluice_post_send(endpoint_.get(), 0, peer_, tag, message.data(), message.size(), nullptr, nullptr));
    ++pending_;
  }
  void receive(std::uint64_t tag, std::span<std::byte> buffer) override {
    check(
        sluice_post_receive(endpoint_.get(), 0, peer_, tag, buffer.data(), buffer.size(), nullptr, nullptr));
    ++pending_;
  }
  void wait() override {
    while (pending_ != 0) {
      std::size_t count = 0;
      check(sluice_wait(endpoint_.get(), completions_.data(), completions_.size(), SLUICE_NEVER, &count));
      for (const sluice_completion& done : std::span(completions_).first(count)) {
        if (done.kind == SLUICE_KIND_DEPARTURE) continue;
        if (done.status.error != SLUICE_OK) throw std::runtime_error("an operation failed");
        --pending_;
      }
    }
  }

 private:
  std::unique_ptr<sluice_endpoint, decltype(&sluice_close)> endpoint_{nullptr, sluice_close};
  sluice_peer peer_ = 0;
  std::size_t pending_ = 0;
  std::array<sluice_completion, completions_per_poll> completions_{};
};

}  // namespace

std::unique_ptr<Interface> open_cpp() { return std::make_unique<Cpp>(); }
std::unique_ptr<Interface> open_c() { return std::make_unique<C>(); }

}  // namespace sluice::bench
