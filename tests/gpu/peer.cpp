// The other process of the GPU tests. It is a program, since CUDA cannot be used in the child of a fork.
//
//   gpu_peer ADDRESS DEVICE SIZE   receives SIZE bytes into device memory, exposes them, and sends them back
//   gpu_peer                       uses host memory, and then calls some of it device memory
#include <iostream>
#include <sluice/sluice.hpp>

#include "tests/gpu/device.hpp"

using namespace sluice;

namespace {

int echo(const Address& address, int device, std::size_t size) {
  const test::DeviceMemory memory(size, {.device = device});
  Endpoint endpoint;
  const Peer peer = endpoint.connect(address);
  const Region region = endpoint.expose(memory.buffer(), {.key = Key{1}});
  const bool ok = endpoint.send(peer, Tag{}, {}).wait().ok() &&
                  endpoint.receive(peer, Tag{}, memory.buffer()).wait().ok() &&
                  endpoint.send(peer, Tag{}, memory.buffer()).wait().ok() &&
                  endpoint.receive(peer, Tag{}, {}).wait().ok();
  return ok ? 0 : 1;
}

int without_cuda() {
  Endpoint endpoint;
  std::vector<std::byte> from(1 << 20);
  std::vector<std::byte> to(from.size());
  const auto pass = [&](const ConstBuffer& message) {
    const Request receive = endpoint.receive(any_peer, Tag{}, to);
    const Errc error = endpoint.send(endpoint.self(), Tag{}, message, {.synchronous = true}).wait().error;
    std::cout << (error == Errc::ok               ? "sent"
                  : error == Errc::device_failure ? "refused"
                                                  : describe(error))
              << (dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) != nullptr ? " with libcuda\n" : "\n");
  };
  pass(from);
  pass({from.data(), 8, MemoryKind::cuda});
  pass({from.data(), from.size(), MemoryKind::cuda});
  pass(from);
  return 0;
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 4) return without_cuda();
  return echo(Address::parse(arguments[1]), std::stoi(arguments[2]), std::stoul(arguments[3]));
}
