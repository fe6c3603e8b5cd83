// The links between this host and its listeners, and what they could carry.
#pragma once

#include <algorithm>
#include <array>

#include "tools/sluice/perf/perf.hpp"

namespace sluice::perf {

class Line {
 public:
  // The speeds of one link's ends, in bits a second. Both are 0 if this end's is unknown.
  struct Ends {
    double here = 0;
    double there = 0;
  };

  Line() = default;

  // What the listener does not know of its end is taken to be like this one.
  Line(const Rails& ours, const Rails& theirs, const Meter& meter) {
    const bool described = std::ranges::any_of(theirs, [](const Rail& rail) { return rail.ip != 0; });
    const Rails& far = described ? theirs : ours;
    const Partners partners = meter.pair(ours, far);
    for (std::size_t rail = 0; rail < most_rails; ++rail) {
      const double here = 1e6 * ours[rail].megabits_per_second;
      if (!partners[rail] || here == 0) {
        partial_ = partial_ || ours[rail].ip != 0;
        continue;
      }
      const double there = 1e6 * far[*partners[rail]].megabits_per_second;
      links_[rail] = {here, there == 0 ? here : there};
    }
  }

  // Another listener's, which shares this host's ends.
  void add(const Line& other) {
    for (std::size_t rail = 0; rail < most_rails; ++rail) {
      links_[rail].here = std::max(links_[rail].here, other.links_[rail].here);
      links_[rail].there += other.links_[rail].there;
    }
  }

  // In bits a second; 0 if unknown.
  [[nodiscard]] double rate() const {
    double sum = 0;
    for (const Ends& link : links_) sum += std::min(link.here, link.there);
    return sum;
  }

  // Whether one of our rails has no speed, as without a cable, or no partner.
  [[nodiscard]] bool partial() const { return partial_; }

  // A link whose ends differ, if there is one.
  [[nodiscard]] std::optional<Ends> uneven() const {
    for (const Ends& link : links_) {
      if (link.here != link.there) return link;
    }
    return std::nullopt;
  }

 private:
  std::array<Ends, most_rails> links_{};  // by our rail
  bool partial_ = false;
};

}  // namespace sluice::perf
