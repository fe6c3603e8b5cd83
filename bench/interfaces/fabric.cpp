// Tagged messages on a libfabric provider's reliable datagram endpoint.
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include <array>
#include <cstring>
#include <stdexcept>

#include "bench/interfaces/interface.hpp"

namespace sluice::bench {
namespace {

void check(ssize_t result) {
  if (result < 0) throw std::runtime_error(fi_strerror(static_cast<int>(-result)));
}

struct Closer {
  void operator()(fi_info* info) const { fi_freeinfo(info); }
  void operator()(auto* object) const { fi_close(&object->fid); }
};
template <class Object>
using Owned = std::unique_ptr<Object, Closer>;

// `open` is given the place for the new object.
template <class Object>
Owned<Object> make(auto open) {
  Object* object = nullptr;
  check(open(&object));
  return Owned<Object>(object);
}

class Fabric final : public Interface {
 public:
  explicit Fabric(const std::string& provider) {
    const Owned<fi_info> hints(fi_allocinfo());
    hints->caps = FI_TAGGED;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->fabric_attr->prov_name = strdup(provider.c_str());
    info_ = make<fi_info>(
        [&](auto** it) { return fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, hints.get(), it); });
    fabric_ = make<fid_fabric>([&](auto** it) { return fi_fabric(info_->fabric_attr, it, nullptr); });
    domain_ = make<fid_domain>([&](auto** it) { return fi_domain(fabric_.get(), info_.get(), it, nullptr); });
    fi_av_attr table{.type = FI_AV_TABLE};
    peers_ = make<fid_av>([&](auto** it) { return fi_av_open(domain_.get(), &table, it, nullptr); });
    fi_cq_attr format{.format = FI_CQ_FORMAT_TAGGED};
    queue_ = make<fid_cq>([&](auto** it) { return fi_cq_open(domain_.get(), &format, it, nullptr); });
    endpoint_ = make<fid_ep>([&](auto** it) { return fi_endpoint(domain_.get(), info_.get(), it, nullptr); });
    check(fi_ep_bind(endpoint_.get(), &peers_->fid, 0));
    check(fi_ep_bind(endpoint_.get(), &queue_->fid, FI_TRANSMIT | FI_RECV));
    check(fi_enable(endpoint_.get()));
  }

  [[nodiscard]] std::vector<std::byte> address() const override {
    std::size_t size = 256;
    std::vector<std::byte> name(size);
    check(fi_getname(&endpoint_->fid, name.data(), &size));
    name.resize(size);
    return name;
  }
  void connect(std::span<const std::byte> address) override {
    if (fi_av_insert(peers_.get(), address.data(), 1, &peer_, 0, nullptr) != 1) check(-FI_EADDRNOTAVAIL);
  }

  void send(std::uint64_t tag, std::span<const std::byte> message) override {
    post([&] {
      return fi_tsend(endpoint_.get(), message.data(), message.size(), nullptr, peer_, tag, nullptr);
    });
  }
  void receive(std::uint64_t tag, std::span<std::byte> buffer) override {
    post([&] {
      return fi_trecv(endpoint_.get(), buffer.data(), buffer.size(), nullptr, FI_ADDR_UNSPEC, tag, 0,
                      nullptr);
    });
  }
  void wait() override {
    while (pending_ != 0) poll();
  }

 private:
  void post(auto call) {
    ssize_t result = 0;
    while ((result = call()) == -FI_EAGAIN) poll();
    check(result);
    ++pending_;
  }

  void poll() {
    const ssize_t count = fi_cq_read(queue_.get(), completions_.data(), completions_.size());
    if (count == -FI_EAGAIN) return;
    check(count);
    pending_ -= count;
  }

  Owned<fi_info> info_;
  Owned<fid_fabric> fabric_;
  Owned<fid_domain> domain_;
  Owned<fid_av> peers_;
  Owned<fid_cq> queue_;
  Owned<fid_ep> endpoint_;
  fi_addr_t peer_ = 0;
  std::size_t pending_ = 0;
  std::array<fi_cq_tagged_entry, completions_per_poll> completions_{};
};

}  // namespace

std::unique_ptr<Interface> open_fabric(const std::string& provider) {
  return std::make_unique<Fabric>(provider);
}

}  // namespace sluice::bench
