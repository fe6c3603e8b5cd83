// usage: bench_interfaces cpp|c|PROVIDER a|b|self FOLDER SECONDS
//
// The first rows of bench/rows without MPI, once on each side. The sides meet through files in FOLDER, which
// starts empty. Side a prints "row value unit"; `self` is both sides.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>

#include "bench/interfaces/interface.hpp"

namespace sluice::bench {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

enum : std::uint64_t { data_tag = 1, answer_tag, verdict_tag };

template <class Value>
auto bytes_in(Value& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

class Rows {
 public:
  Rows(Interface& link, bool sends, bool receives, Seconds length)
      : link_(link), sends_(sends), receives_(receives), length_(length) {}

  void run() {
    stream(8, 1, 1, {});  // connects
    latency();
    report("rate_8", stream(8, 64, 50, length_) / 1e6, "Mmsg/s");
    report("rate_1k", stream(1 << 10, 64, 50, length_) / 1e6, "Mmsg/s");
    report("bulk_64k", stream(1 << 16, 16, 2, length_) * (1 << 16) / 1e9, "GB/s");
    report("bulk_1m", stream(1 << 20, 4, 2, length_) * (1 << 20) / 1e9, "GB/s");
  }

 private:
  void report(const char* row, double value, const char* unit) const {
    if (sends_) std::printf("%s %.4g %s\n", row, value, unit);
    std::fflush(stdout);
  }

  // Both ends learn the word of the one that sends, or `backward` of the other.
  std::uint64_t pass(std::uint64_t tag, std::uint64_t word, bool backward = false) {
    std::uint64_t heard = word;
    if (backward ? sends_ : receives_) link_.receive(tag, bytes_in(heard));
    if (backward ? receives_ : sends_) link_.send(tag, bytes_in(word));
    link_.wait();
    return heard;
  }

  bool another_round(Clock::time_point until) { return pass(verdict_tag, Clock::now() < until ? 1 : 0) != 0; }

  [[nodiscard]] static Clock::time_point in(Seconds length) {
    return Clock::now() + std::chrono::duration_cast<Clock::duration>(length);
  }

  void latency() {
    std::vector<double> samples;
    const Clock::time_point until = in(length_);
    do {
      for (int trip = 0; trip < 500; ++trip) {
        const Clock::time_point before = Clock::now();
        const std::uint64_t ping = pass(data_tag, sends_ ? samples.size() : 0);
        if (pass(answer_tag, receives_ ? ping + 1 : 0, true) != samples.size() + 1)
          throw std::runtime_error("wrong ping-pong payload");
        samples.push_back(Seconds(Clock::now() - before).count() / 2 * 1e6);
      }
    } while (another_round(until));
    std::ranges::sort(samples);
    report("latency_p50", samples[samples.size() / 2], "us");
  }

  // Messages a second, in windows of distinct buffers that the receiver acknowledges.
  double stream(std::size_t size, std::size_t window, int windows_per_round, Seconds length) {
    std::vector<std::byte> out(sends_ ? size * window : 0, std::byte{1});
    std::vector<std::byte> into(receives_ ? size * window : 0);
    std::uint64_t sent = 0;
    pass(answer_tag, 0, true);
    const Clock::time_point start = Clock::now();
    const Clock::time_point until = in(length);
    do {
      for (int round = 0; round < windows_per_round; ++round, sent += window) {
        move_window(out, into, size, sent);
        pass(answer_tag, 0, true);
      }
    } while (another_round(until));
    return static_cast<double>(sent) / Seconds(Clock::now() - start).count();
  }

  // Each message ends with its number.
  void move_window(std::span<std::byte> out, std::span<std::byte> into, std::size_t size,
                   std::uint64_t first) {
    for (std::size_t at = 0; at < into.size(); at += size) link_.receive(data_tag, into.subspan(at, size));
    for (std::uint64_t at = 0, number = first; at < out.size(); at += size, ++number) {
      std::memcpy(&out[at + size - sizeof number], &number, sizeof number);
      link_.send(data_tag, out.subspan(at, size));
    }
    link_.wait();
    for (std::uint64_t at = 0, number = first; at < into.size(); at += size, ++number) {
      if (std::memcmp(&into[at + size - sizeof number], &number, sizeof number) != 0)
        throw std::runtime_error("wrong stream payload");
    }
  }

  Interface& link_;
  bool sends_;
  bool receives_;
  Seconds length_;
};

void meet(Interface& link, const std::filesystem::path& own, const std::filesystem::path& other) {
  std::vector<std::byte> address = link.address();
  const std::filesystem::path draft = own.string() + ".new";
  std::ofstream(draft).write(reinterpret_cast<const char*>(address.data()), std::ssize(address));
  rename(draft, own);
  while (!exists(other)) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  address.resize(file_size(other));
  std::ifstream(other).read(reinterpret_cast<char*>(address.data()), std::ssize(address));
  link.connect(address);
}

void run(const std::string& name, const std::string& side, const std::filesystem::path& folder,
         Seconds length) {
  const std::unique_ptr<Interface> link = name == "cpp" ? open_cpp()
                                          : name == "c" ? open_c()
                                                        : open_fabric(name);
  meet(*link, folder / side, folder / (side == "a" ? "b" : side == "b" ? "a" : side));
  Rows(*link, side != "b", side != "a", length).run();
}

}  // namespace
}  // namespace sluice::bench

int main(int argc, char** argv) try {
  if (argc != 5) throw std::invalid_argument("give cpp|c|PROVIDER a|b|self FOLDER SECONDS");
  sluice::bench::run(argv[1], argv[2], argv[3], sluice::bench::Seconds(std::stod(argv[4])));
} catch (const std::exception& error) {
  std::fprintf(stderr, "interfaces: %s\n", error.what());
  return 1;
}
