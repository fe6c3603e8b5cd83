// Device memory through libfabric: FI_HMEM.
#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

#include <random>

#include "tests/gpu/device.hpp"
#include "tests/provider/station.hpp"

namespace sluice::test {
namespace {

using Payload = std::vector<std::byte>;

constexpr std::uint64_t key = 7;

Payload noise(std::size_t size) {
  std::minstd_rand random(size);
  Payload bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random() >> 8U);
  return bytes;
}

int enrol(const Station& station, const iovec& memory, fi_hmem_iface kind, std::uint64_t access,
          fid_mr** region) {
  const fi_mr_attr attributes{
      .mr_iov = &memory, .iov_count = 1, .access = access, .requested_key = key, .iface = kind};
  return fi_mr_regattr(station.domain.get(), &attributes, 0, region);
}

struct Registered {
  Registered(const Station& station, const Payload& bytes, std::uint64_t access = 0)
      : memory(bytes), piece{memory.address(), bytes.size()} {
    fid_mr* opened = nullptr;
    check(enrol(station, piece, FI_HMEM_CUDA, access, &opened));
    region.reset(opened);
    descriptor = fi_mr_desc(opened);
  }

  DeviceMemory memory;
  iovec piece;
  Owned<fid_mr> region;
  void* descriptor;
};

class Hmem : public Routed {
 protected:
  static constexpr StationSettings settings{.more_caps = FI_HMEM | FI_RMA | FI_ATOMIC | FI_RMA_EVENT,
                                            .mr_mode = FI_MR_HMEM};

  void pass(ssize_t sent, ssize_t received) const {
    check(sent);
    check(received);
    EXPECT_EQ(b.next().err, 0);
    EXPECT_EQ(a.next().err, 0);
  }

  Station a{settings};
  Station b{settings};
  fi_addr_t peer = a.meet(b.name());
};
INSTANTIATE_TEST_SUITE_P(SameHost, Hmem, testing::Values("on", "off"),
                         [](const auto& route) { return std::string(route.param); });

TEST_P(Hmem, EachFormOfSendAndReceiveTakesDeviceBuffers) {
  EXPECT_EQ(a.info->domain_attr->mr_mode, FI_MR_HMEM);
  for (const std::size_t size : {100, 2'500'000}) {
    Registered from(a, noise(size));
    Registered to(b, Payload(size));
    const auto expect_arrival = [&] {
      EXPECT_TRUE(to.memory.read() == from.memory.read());
      to.memory.write(Payload(size));
    };
    pass(fi_tsend(a.ep(), from.piece.iov_base, size, from.descriptor, peer, 1, nullptr),
         fi_trecv(b.ep(), to.piece.iov_base, size, to.descriptor, FI_ADDR_UNSPEC, 1, 0, nullptr));
    expect_arrival();

    const std::array halves{iovec{from.memory.address(), 7}, iovec{from.memory.address() + 7, size - 7}};
    std::array descriptors{from.descriptor, from.descriptor};
    pass(fi_sendv(a.ep(), halves.data(), descriptors.data(), 2, peer, nullptr),
         fi_recvv(b.ep(), &to.piece, &to.descriptor, 1, FI_ADDR_UNSPEC, nullptr));
    expect_arrival();

    const fi_msg shared{&to.piece, &to.descriptor, 1, FI_ADDR_UNSPEC};
    pass(fi_senddata(a.ep(), from.piece.iov_base, size, from.descriptor, 5, peer, nullptr),
         fi_recvmsg(b.ep(), &shared, FI_MULTI_RECV));
    EXPECT_EQ(b.next().flags, FI_MULTI_RECV);
    expect_arrival();
  }
}

TEST_P(Hmem, AnInjectedDeviceBufferIsFreeOnReturn) {
  const Payload bytes = noise(4096);
  Registered from(a, bytes);
  Registered there(b, Payload(bytes.size()), FI_REMOTE_WRITE);
  const fi_msg_tagged message{&from.piece, &from.descriptor, 1, peer, 1};
  const fi_rma_iov remote{0, bytes.size(), key};
  const fi_msg_rma write{&from.piece, &from.descriptor, 1, peer, &remote, 1};
  check(fi_tsendmsg(a.ep(), &message, FI_INJECT | FI_DELIVERY_COMPLETE));
  check(fi_writemsg(a.ep(), &write, FI_INJECT));
  from.memory.write(Payload(bytes.size()));

  Payload received(bytes.size());
  pass(0, fi_trecv(b.ep(), received.data(), received.size(), nullptr, FI_ADDR_UNSPEC, 1, 0, nullptr));
  EXPECT_EQ(a.next().err, 0);
  EXPECT_EQ(received, bytes);
  EXPECT_EQ(there.memory.read(), bytes);
}

TEST_P(Hmem, WritesAndReadsReachADeviceRegion) {
  for (const std::size_t size : {8, 2'500'000}) {
    const Registered from(a, noise(size));
    const Registered there(b, Payload(size), FI_REMOTE_READ | FI_REMOTE_WRITE);
    Registered back(a, Payload(size));
    check(fi_write(a.ep(), from.piece.iov_base, size, from.descriptor, peer, 0, key, nullptr));
    EXPECT_EQ(a.next().err, 0);
    check(fi_readv(a.ep(), &back.piece, &back.descriptor, 1, peer, 0, key, nullptr));
    EXPECT_EQ(a.next().err, 0);
    EXPECT_TRUE(there.memory.read() == from.memory.read());
    EXPECT_TRUE(back.memory.read() == from.memory.read());
  }
}

TEST_P(Hmem, WrongUsesAreErrors) {
  std::uint64_t word = 1;
  const Registered here(a, Payload(8));
  const Registered there(b, Payload(8), FI_REMOTE_READ | FI_REMOTE_WRITE);
  fid_mr* region = nullptr;
  EXPECT_EQ(enrol(a, {&word, sizeof word}, FI_HMEM_CUDA, 0, &region), -FI_EIO);
  EXPECT_EQ(enrol(a, here.piece, FI_HMEM_ROCR, 0, &region), -FI_EINVAL);

  const std::array mixed{iovec{&word, sizeof word}, here.piece};
  std::array<void*, 2> descriptors{nullptr, here.descriptor};
  EXPECT_EQ(fi_sendv(a.ep(), mixed.data(), descriptors.data(), 2, peer, nullptr), -FI_EINVAL);

  void* const device = here.piece.iov_base;
  EXPECT_EQ(fi_atomic(a.ep(), device, 1, here.descriptor, peer, 0, key, FI_UINT64, FI_SUM, nullptr),
            -FI_EINVAL);
  EXPECT_EQ(fi_fetch_atomic(a.ep(), &word, 1, nullptr, device, here.descriptor, peer, 0, key, FI_UINT64,
                            FI_SUM, nullptr),
            -FI_EINVAL);
  EXPECT_EQ(fi_compare_atomic(a.ep(), &word, 1, nullptr, device, here.descriptor, &word, nullptr, peer, 0,
                              key, FI_UINT64, FI_CSWAP, nullptr),
            -FI_EINVAL);
  check(fi_atomic(a.ep(), &word, 1, nullptr, peer, 0, key, FI_UINT64, FI_SUM, nullptr));
  EXPECT_EQ(a.next().err, FI_EACCES);

  check(fi_send(a.ep(), device, 9, here.descriptor, peer, nullptr));
  EXPECT_EQ(a.next().err, FI_EIO);
}

}  // namespace
}  // namespace sluice::test
