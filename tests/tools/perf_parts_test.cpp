// The pattern that `sluice perf` verifies, and the histogram of its latencies.
#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "tools/sluice/perf/histogram.hpp"
#include "tools/sluice/perf/pattern.hpp"

namespace sluice::perf {
namespace {

TEST(PerfPattern, NoticesAnyFlippedBitAndAnyOtherMessage) {
  const Pattern pattern(7);
  for (std::size_t size = 1; size <= 25; ++size) {
    std::vector<std::byte> message(size);
    pattern.fill(41, message);
    EXPECT_TRUE(pattern.matches(41, message));
    EXPECT_FALSE(pattern.matches(42, message));
    EXPECT_FALSE(Pattern(8).matches(41, message));
    for (std::size_t bit = 0; bit < 8 * size; ++bit) {
      std::vector<std::byte> damaged = message;
      damaged[bit / 8] ^= std::byte{1} << bit % 8;
      EXPECT_FALSE(pattern.matches(41, damaged)) << "bit " << bit << " of " << size << " bytes";
    }
  }
}

TEST(PerfPattern, NoticesPiecesInTheWrongPlace) {
  std::vector<std::byte> message(4096);
  Pattern(7).fill(0, message);
  std::rotate(message.begin(), message.begin() + 2048, message.end());
  EXPECT_FALSE(Pattern(7).matches(0, message));
}

TEST(PerfHistogram, AgreesWithSortingToAThousandth) {
  std::mt19937_64 random(1);
  Histogram histogram;
  std::vector<double> samples;
  for (int count = 0; count < 10000; ++count) {
    const std::uint64_t bits = 1 + random() % 63;
    const std::chrono::nanoseconds sample(random() >> (64 - bits));
    histogram.record(sample);
    samples.push_back(static_cast<double>(sample.count()));
  }
  std::sort(samples.begin(), samples.end());
  for (const auto& [share, rank] : {std::pair{0.125, 1250}, {0.25, 2500}, {0.5, 5000}, {1.0, 10000}}) {
    const double expected = samples[rank - 1];
    EXPECT_NEAR(static_cast<double>(histogram.percentile(share).count()), expected, expected / 1000);
  }
}

}  // namespace
}  // namespace sluice::perf
