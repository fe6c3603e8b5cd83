// The memory that device bytes pass through: pinned on the host, or on the device and open to CUDA IPC. It is
// pooled for the whole process and never freed, because CUDA forbids freeing what a peer has open. Any
// thread.
#pragma once

#include <memory>

#include "gpu/context.hpp"

namespace sluice::gpu {

// Fragments are cut from allocations of this size.
inline constexpr std::size_t slab_bytes = 4 << 20;

// Where a fragment on a device lies, for another process.
struct Location {
  cuda::IpcHandle slab;
  std::uint64_t offset = 0;
};

class Fragment {
 public:
  // `size` divides slab_bytes. Only one that is `counted` makes them scarce. Throws Error.
  static Fragment pinned(Context& context, std::size_t size, bool counted = true);
  // Empty when the context has given its share, is full for now, or has no IPC.
  static Fragment shareable(Context& context, std::size_t size);
  // Whether so much is pinned and in use that each channel should make do with one fragment.
  static bool scarce();

  // A handle cannot be opened in the process that made it, which looks its slab up here. Null for another's.
  static std::byte* own_slab(const cuda::IpcHandle& handle);

  Fragment() = default;

  explicit operator bool() const { return slot_ != nullptr; }
  [[nodiscard]] std::byte* data() const;
  [[nodiscard]] const Location& location() const;

  struct Slot;

 private:
  struct Returner {
    void operator()(Slot* slot) const noexcept;
  };

  explicit Fragment(Slot* slot) : slot_(slot) {}

  std::unique_ptr<Slot, Returner> slot_;
};

// The slabs of one peer that this process has opened. Copies from them must have ended before it goes.
class Imports {
 public:
  Imports() = default;
  Imports(const Imports&) = delete;
  Imports& operator=(const Imports&) = delete;
  ~Imports();

  // Null if `context` cannot reach it, such as a GPU with no path to the other.
  std::byte* open(Context& context, const cuda::IpcHandle& handle);

 private:
  struct Import {
    Context* context;
    cuda::IpcHandle handle;
    cuda::Pointer slab;
  };

  std::vector<Import> open_;
};

}  // namespace sluice::gpu
