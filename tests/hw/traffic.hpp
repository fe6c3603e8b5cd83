// Frames for testing drivers: a rail that echoes them, and one that sends them and checks what comes back.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "hw/driver.hpp"
#include "sluice/types.hpp"
#include "tests/support/process.hpp"

namespace sluice::test {

std::unique_ptr<hw::Driver> open_rail(const std::string& spec, std::uint16_t port = default_port);

bool in_guest();  // of scripts/guest

// Returns once the rail is open. It sleeps on the driver's descriptor, so a missed wake-up silences it.
// SIGTERM makes it close the rail and exit.
Process start_echo(const std::string& spec, const Launch& launch);

class Caller {
 public:
  Caller(const std::string& spec, const std::string& echo_ip, std::uint16_t port = default_port);

  [[nodiscard]] hw::Driver& rail() const { return *rail_; }

  // Asks until the echo answers, by which time whatever was sent before has come back or is lost.
  [[nodiscard]] bool reach();

  // Sends a frame of each size, of 8 bytes or more, in as few bursts as the driver allows. True if each came
  // back once, whole and from the echo's address.
  [[nodiscard]] bool exchange(std::span<const std::uint32_t> sizes);
  // The same, for `rounds` seeded bursts: of full frames, of equal ones and of mixed ones.
  [[nodiscard]] bool exchange_bursts(int rounds);

  // Offers full frames without waiting for room or for answers, and returns how many the driver took.
  std::size_t flood(NetAddress remote, std::size_t frames);

  [[nodiscard]] NetAddress echo() const { return echo_; }

 private:
  std::size_t send(NetAddress remote, std::span<const std::uint32_t> sizes);

  std::unique_ptr<hw::Driver> rail_;
  NetAddress echo_;
  std::uint64_t next_number_ = 0;
};

void expect_traffic(Caller& caller, int rounds = 12);

// Runs `body` in a child, which must succeed, and returns what that logged.
std::string in_child(const std::function<void()>& body, const Host* host = nullptr);

// Leaves the calling thread only these, as a mask of CAP_ bits.
void drop_capabilities(std::uint32_t keep = 0);

int occurrences(std::string_view text, std::string_view part);

}  // namespace sluice::test
