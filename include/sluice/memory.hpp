// Memory from Endpoint::allocate. A daemon, and peers on this host, reach it in place. A forked child has
// none of it.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>

namespace sluice {

// Page-aligned and zeroed. It must outlive the operations that use it, and may outlive its endpoint.
class Memory {
 public:
  Memory() = default;
  Memory(std::shared_ptr<std::byte> bytes, std::size_t size) : bytes_(std::move(bytes)), size_(size) {}

  [[nodiscard]] std::byte* data() const { return bytes_.get(); }
  [[nodiscard]] std::size_t size() const { return bytes_ ? size_ : 0; }

 private:
  std::shared_ptr<std::byte> bytes_;
  std::size_t size_ = 0;
};

}  // namespace sluice
