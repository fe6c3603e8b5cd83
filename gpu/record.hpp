// How two stagers on one host fill a sink by CUDA IPC, as docs/gpu.md describes it. Packed, little-endian.
#pragma once

#include "core/record.hpp"
#include "gpu/cuda.hpp"

namespace sluice::gpu {

// On one host, marks the id of a sink that is on a device, for the pusher to see. It also marks the ids of a
// stager's own pushes. Routes' ids come from tables, whose indices are small.
inline constexpr std::uint64_t device_mark = std::uint64_t{1} << 31U;

// The pusher's name for a fragment that it has lent.
enum class LoanId : std::uint64_t {};

namespace record {

// The first `size` bytes of a sink lie in the pusher's device memory.
struct [[gnu::packed]] Lend {
  static constexpr RecordKind kind = RecordKind::lend;
  LoanId loan{};
  SinkId sink{};
  std::uint32_t offset = 0;
  std::uint32_t size = 0;
  std::array<char, sizeof(cuda::IpcHandle)> slab{};
};

struct [[gnu::packed]] GiveBack {
  static constexpr RecordKind kind = RecordKind::give_back;
  enum class Verdict : std::uint8_t {
    used,         // or no longer wanted
    partial,      // it is not the whole sink, so push it through the route
    unreachable,  // the same, for this and all later ones
  };

  LoanId loan{};
  Verdict verdict = Verdict::used;
};

// The fragment was intact until it came back. A pusher that closes its channel reuses its fragments at
// once, so only this shows that the right bytes were copied.
struct [[gnu::packed]] Vouch {
  static constexpr RecordKind kind = RecordKind::vouch;
  SinkId sink{};
};

}  // namespace record
}  // namespace sluice::gpu
