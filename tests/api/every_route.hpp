// A fixture that runs a test once over each route between two endpoints.
#pragma once

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cstring>
#include <sluice/sluice.hpp>

#include "tests/support/daemon.hpp"
#include "tests/support/pattern.hpp"

namespace sluice::test {

using namespace std::chrono_literals;

enum class Way { shm, embedded, one_daemon, two_daemons };

class EveryRoute : public testing::TestWithParam<Way> {
 protected:
  EveryRoute() {
    if (GetParam() >= Way::one_daemon) daemons_[0].emplace();
    if (GetParam() == Way::two_daemons) daemons_[1].emplace();
  }

  // For an endpoint on side 0 or 1.
  [[nodiscard]] Options options(std::size_t side) const {
    Options options{.same_host = GetParam() == Way::shm};
    if (!daemons_[0]) {
      options.rails = {"udp:lo"};
    } else {
      options.socket = daemons_[daemons_[1] ? side : 0]->socket();
    }
    return options;
  }

 private:
  std::array<std::optional<Daemon>, 2> daemons_;
};

// Two endpoints that have met. One thread uses both, so the assist thread drives whichever it is not in.
class Pair : public EveryRoute {
 protected:
  Pair() {
    EXPECT_TRUE(a.send(to_b, Tag{}, {}).wait().ok());
    EXPECT_EQ(b.receive(any_peer, Tag{}, {}).wait().peer, to_a);
  }

  Endpoint a{options(0)};
  Endpoint b{options(1)};
  Peer to_b = a.connect(b.address());
  Peer to_a = b.connect(a.address());
};

inline std::string name_of(const testing::TestParamInfo<Way>& info) {
  return std::array{"shm", "embedded", "one_daemon", "two_daemons"}[static_cast<std::size_t>(info.param)];
}

#define SLUICE_ON_EVERY_ROUTE(suite) \
  INSTANTIATE_TEST_SUITE_P(          \
      Over, suite, testing::Values(Way::shm, Way::embedded, Way::one_daemon, Way::two_daemons), name_of)

// Makes both endpoints work at full speed until the request ends.
inline Status finish(Request& request, Endpoint& other) {
  while (!request.test()) other.poll();
  return request.wait();
}

inline Completion next_completion(Endpoint& endpoint) {
  Completion completion{.status{.error = Errc::would_block}};
  endpoint.wait({&completion, 1}, after(patience));
  return completion;
}

}  // namespace sluice::test
