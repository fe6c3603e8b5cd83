// How fast one core seals and opens full frames, with nothing else to do. It is the cipher's term in
// bench/encrypted.
#include <fmt/core.h>

#include "core/time.hpp"
#include "dataplane/crypto/gcm.hpp"

int main() {
  using namespace sluice;
  using namespace dataplane;
  constexpr std::size_t text_size = 1472 - sizeof(FrameHeader) - tag_size;
  constexpr int frames = 200'000;
  Gcm gcm;
  gcm.derive({}, 0);
  std::array<std::byte, text_size> plain{};
  std::array<std::byte, tag_size + text_size> sealed{};

  const Instant start = Clock::now();
  for (int frame = 0; frame < frames; ++frame) gcm.seal({}, {}, plain, sealed.data());
  const Instant middle = Clock::now();
  for (int frame = 0; frame < frames; ++frame) {
    if (!gcm.open({}, {}, sealed, plain.data())) return 1;
  }
  const auto rate = [](std::chrono::duration<double> taken) { return frames * text_size / taken.count(); };
  fmt::print("{{\"seal_bytes_per_s\":{:.0f},\"open_bytes_per_s\":{:.0f}}}\n", rate(middle - start),
             rate(Clock::now() - middle));
}
