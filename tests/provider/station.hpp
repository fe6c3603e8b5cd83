// One libfabric endpoint with all that it needs, opened through the real libfabric.
#pragma once

#include <gtest/gtest.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include <array>
#include <chrono>
#include <memory>
#include <stdexcept>
#include <string>

#include "tests/support/files.hpp"
#include "tests/support/wait.hpp"

namespace sluice::test {

inline constexpr std::uint32_t api_version = FI_VERSION(1, 17);

inline void check(ssize_t result) {
  if (result < 0)
    throw std::runtime_error(std::string("libfabric: ") + fi_strerror(static_cast<int>(-result)));
}

struct Release {
  void operator()(fi_info* info) const { fi_freeinfo(info); }
  void operator()(auto* handle) const { fi_close(&handle->fid); }
};
template <class T>
using Owned = std::unique_ptr<T, Release>;

// Calls a function whose last two arguments are the new handle and its context.
template <class T>
Owned<T> open_with(auto function, auto... arguments) {
  T* handle = nullptr;
  check(function(arguments..., &handle, nullptr));
  return Owned<T>(handle);
}

// Null if the hints cannot be met.
inline Owned<fi_info> offer_for(const fi_info* hints) {
  fi_info* offer = nullptr;
  const int result = fi_getinfo(api_version, nullptr, nullptr, 0, hints, &offer);
  if (result != -FI_ENODATA) check(result);
  return Owned<fi_info>(offer);
}

// libfabric reads its variables once, at the first call. Each test is a process of its own under ctest.
class Provider : public testing::Test {
 protected:
  Provider() {
    setenv("FI_PROVIDER_PATH", built("lib").c_str(), 1);
    setenv("FI_PROVIDER", "sluice", 1);
    setenv("SLUICE_RAILS", "udp:lo", 1);
    unsetenv("SLUICE_SOCKET");
  }
};

// The parameter is SLUICE_SAME_HOST.
class Routed : public Provider, public testing::WithParamInterface<const char*> {
 protected:
  Routed() { setenv("SLUICE_SAME_HOST", GetParam(), 1); }
};

struct StationSettings {
  fi_threading threading = FI_THREAD_DOMAIN;
  std::uint64_t queue_flags = 0;
  std::uint64_t more_caps = 0;
  int mr_mode = 0;
};

struct Station {
  using Name = std::array<char, FI_NAME_MAX>;

  // A success has `err` 0.
  struct Event : fi_cq_err_entry {
    fi_addr_t source = FI_ADDR_NOTAVAIL;
  };

  explicit Station(const StationSettings& settings = {}) {
    const Owned<fi_info> hints(fi_allocinfo());
    hints->caps = FI_MSG | FI_TAGGED | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE | settings.more_caps;
    hints->domain_attr->mr_mode = settings.mr_mode;
    hints->domain_attr->threading = settings.threading;
    info = offer_for(hints.get());
    if (!info) check(-FI_ENODATA);
    fi_av_attr vector_attributes{.type = FI_AV_TABLE};
    fi_cq_attr queue_attributes{.format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_FD};
    fi_cntr_attr counter_attributes{.wait_obj = FI_WAIT_UNSPEC};
    fabric = open_with<fid_fabric>(fi_fabric, info->fabric_attr);
    domain = open_with<fid_domain>(fi_domain, fabric.get(), info.get());
    addresses = open_with<fid_av>(fi_av_open, domain.get(), &vector_attributes);
    queue = open_with<fid_cq>(fi_cq_open, domain.get(), &queue_attributes);
    sent = open_with<fid_cntr>(fi_cntr_open, domain.get(), &counter_attributes);
    received = open_with<fid_cntr>(fi_cntr_open, domain.get(), &counter_attributes);
    endpoint = open_with<fid_ep>(fi_endpoint, domain.get(), info.get());
    check(fi_ep_bind(ep(), &addresses->fid, 0));
    check(fi_ep_bind(ep(), &queue->fid, FI_SEND | FI_RECV | settings.queue_flags));
    check(fi_ep_bind(ep(), &sent->fid, FI_SEND | FI_READ | FI_WRITE));
    check(fi_ep_bind(ep(), &received->fid, FI_RECV | (settings.more_caps != 0 ? FI_REMOTE_WRITE : 0)));
    check(fi_enable(ep()));
  }

  [[nodiscard]] fid_ep* ep() const { return endpoint.get(); }

  [[nodiscard]] Name name() const {
    Name bytes{};
    std::size_t size = bytes.size();
    check(fi_getname(&endpoint->fid, bytes.data(), &size));
    return bytes;
  }

  [[nodiscard]] fi_addr_t meet(const Name& other) const {
    fi_addr_t index = FI_ADDR_NOTAVAIL;
    if (fi_av_insert(addresses.get(), other.data(), 1, &index, 0, nullptr) != 1) check(-FI_EINVAL);
    return index;
  }

  // Waits for the next entry, whether a success or an error.
  [[nodiscard]] Event next() const {
    Event event{};
    const ssize_t result =
        fi_cq_sreadfrom(queue.get(), &event, 1, &event.source, nullptr, static_cast<int>(patience.count()));
    check(result == -FI_EAVAIL ? fi_cq_readerr(queue.get(), &event, 0) : result);
    return event;
  }

  [[nodiscard]] bool quiet() const {
    Event event{};
    return fi_cq_sread(queue.get(), &event, 1, nullptr, 20) == -FI_EAGAIN;
  }

  Owned<fi_info> info;
  Owned<fid_fabric> fabric;
  Owned<fid_domain> domain;
  Owned<fid_av> addresses;
  Owned<fid_cq> queue;
  Owned<fid_cntr> sent;
  Owned<fid_cntr> received;
  Owned<fid_ep> endpoint;
};

}  // namespace sluice::test
