// What nftables does to a UDP packet that arrives unasked.
#pragma once

#include <cstdint>
#include <string>

namespace sluice::doctor {

struct Passage {
  enum class Verdict {
    open,
    uncertain,
    blocked
  };  // uncertain: it depends on the sender, or on a rule not read

  Verdict verdict = Verdict::open;
  std::string chain;  // that may drop it, as FAMILY TABLE CHAIN
};

// `ruleset` is from `nft --json list ruleset`.
Passage follow_packet(const std::string& ruleset, const std::string& interface, std::uint16_t port);

}  // namespace sluice::doctor
