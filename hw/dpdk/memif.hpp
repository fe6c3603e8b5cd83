// What makes up for the faults of DPDK's memif driver.
#pragma once

#include <shared_mutex>
#include <string>

namespace sluice::hw::dpdk {

// One rail's end of a link. Make and destroy it under a Control, around the life of its port.
class Memif {
 public:
  explicit Memif(const std::string& device);  // throws Error
  Memif(const Memif&) = delete;
  Memif& operator=(const Memif&) = delete;
  ~Memif();

  [[nodiscard]] bool is_client() const { return client_; }

  // When its peer goes, memif unmaps its rings from DPDK's interrupt thread, even in the middle of a burst.
  // That thread does nothing while anyone holds a share of this.
  static std::shared_mutex& gate();

 private:
  bool client_ = true;
  std::string socket_ = "/run/memif.sock";  // DPDK's default
};

}  // namespace sluice::hw::dpdk
