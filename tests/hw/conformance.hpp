// What every driver must do. To run it over one, link sluice_conformance and add rows:
//
//   INSTANTIATE_TEST_SUITE_P(Mine, Conformance, testing::Values(Pairing{...}),
//   testing::PrintToStringParamName());
//
// Rails are opened only in children, because some libraries do not survive a fork.
#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <string>

#include "tests/hw/traffic.hpp"
#include "tests/support/network.hpp"

namespace sluice::test {

struct Pairing {
  enum class Place {
    two_hosts,  // TwoHosts: the caller on a, and the echo on b
    one_host,   // both on a
    guest,      // both in the test's own network namespace, which only scripts/guest makes safe
  };

  std::string name;
  std::string caller;  // rail specs
  std::string echo;
  std::string echo_ip;
  Place place = Place::two_hosts;
  int mtu = 1500;               // given to the link of TwoHosts
  bool frames_fill_mtu = true;  // as UDP does; a fabric has sizes of its own
};

void PrintTo(const Pairing& pairing, std::ostream* stream);

class Conformance : public testing::TestWithParam<Pairing> {
 protected:
  void SetUp() override;

  // Null in the guest.
  [[nodiscard]] const Host* callers_host() const;
  [[nodiscard]] const Host* echos_host() const;

 private:
  std::optional<TwoHosts> hosts_;
};

}  // namespace sluice::test
