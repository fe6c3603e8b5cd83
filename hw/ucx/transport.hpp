// One of UCT's transports, open on one device. The driver's thread owns it.
#pragma once

#include <uct/api/uct.h>

#include <string>
#include <vector>

#include "hw/fabric/owned.hpp"

namespace sluice::hw::ucx {

struct Resource {
  std::string transport;
  std::string device;
  bool is_network = false;
  uct_component_h component = nullptr;
  std::string domain;
};

std::vector<Resource> list_resources();

class Transport {
 public:
  // `failed(listener, endpoint, cause)` is called only from `progress` and sends. Throws Error.
  Transport(const Resource& resource, uct_error_handler_t failed, void* listener);

  [[nodiscard]] uct_iface_h interface() const { return interface_.get(); }
  [[nodiscard]] const uct_iface_attr_t& attributes() const { return attributes_; }
  unsigned progress() { return uct_worker_progress(worker_.get()); }

  void check(ucs_status_t status, std::string_view action) const;

 private:
  std::string name_;
  fabric::Owned<ucs_async_context_t, ucs_async_context_destroy> timers_;
  fabric::Owned<uct_worker, uct_worker_destroy> worker_;
  fabric::Owned<uct_md, uct_md_close> domain_;
  fabric::Owned<uct_iface, uct_iface_close> interface_;
  uct_iface_attr_t attributes_{};
};

}  // namespace sluice::hw::ucx
