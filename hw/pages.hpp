// Memory for a rail's fragments.
#pragma once

#include <cstddef>

#include "core/bytes.hpp"

namespace sluice::hw {

class Pages {
 public:
  enum class Kind {
    ordinary,
    transparent,  // ordinary ones that the kernel is asked to join; the size is a multiple of 2 MiB
    huge,
  };

  // At least `size` zeroed bytes, on ordinary pages if no huge ones can be had. Throws Error.
  Pages(std::size_t size, Kind wanted);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  Pages(Pages&&) = delete;
  Pages& operator=(Pages&&) = delete;
  ~Pages();

  [[nodiscard]] MutableBytes bytes() const { return bytes_; }
  // Takes the pages now, where they would come at their first use.
  void populate() const;
  [[nodiscard]] bool huge() const { return huge_; }

  // Leaves it mapped for good, because a device may still be using it.
  void abandon() { bytes_ = {}; }

 private:
  MutableBytes bytes_;
  bool huge_ = false;
};

// Whether this process could have that much on hugepages now, of 2 MiB or of 1 GiB.
bool has_hugepages_for(std::size_t size);

}  // namespace sluice::hw
