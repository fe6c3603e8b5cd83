// What the rows of bench/interfaces need of a programming interface, for one peer. Failures throw.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace sluice::bench {

class Interface {
 public:
  Interface() = default;
  Interface(const Interface&) = delete;
  Interface& operator=(const Interface&) = delete;
  Interface(Interface&&) = delete;
  Interface& operator=(Interface&&) = delete;
  virtual ~Interface() = default;

  [[nodiscard]] virtual std::vector<std::byte> address() const = 0;
  virtual void connect(std::span<const std::byte> address) = 0;

  virtual void send(std::uint64_t tag, std::span<const std::byte> message) = 0;
  virtual void receive(std::uint64_t tag, std::span<std::byte> buffer) = 0;
  // Until all of those have completed.
  virtual void wait() = 0;
};

inline constexpr std::size_t completions_per_poll = 64;

std::unique_ptr<Interface> open_cpp();
std::unique_ptr<Interface> open_c();
std::unique_ptr<Interface> open_fabric(const std::string& provider);

}  // namespace sluice::bench
