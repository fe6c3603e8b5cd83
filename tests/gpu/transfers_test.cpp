// Device memory in messages and one-sided operations, through the public API.
#include <gmock/gmock.h>

#include <random>

#include "gpu/fragments.hpp"
#include "tests/api/every_route.hpp"
#include "tests/gpu/device.hpp"
#include "tests/support/network.hpp"

#define SLUICE_REQUIRE_DOUBLE() \
  if (real_gpu()) GTEST_SKIP() << "it controls the double, or reads its counts"

namespace sluice::test {
namespace {

using testing::HasSubstr;

constexpr std::size_t mib = 1 << 20;
// Around the eager limits, and the fragments.
constexpr std::array<std::size_t, 8> sizes{1,         8,          4096, 4097, 16 << 10, (16 << 10) + 1,
                                           256 << 10, 2 * mib + 1};

// Bytes on either side.
class Either {
 public:
  Either(Payload bytes, bool on_device) : host_(std::move(bytes)) {
    if (on_device) device_.emplace(host_);
  }

  Buffer buffer() { return device_ ? device_->buffer() : Buffer(host_); }
  [[nodiscard]] Payload read() const { return device_ ? device_->read() : host_; }

 private:
  Payload host_;
  std::optional<DeviceMemory> device_;
};

// Calls `body` for each size, and each pair of sides but two hosts.
template <class Body>
void for_each_case(Body body) {
  for (const std::size_t size : sizes) {
    for (const unsigned sides : {1U, 2U, 3U}) {
      SCOPED_TRACE(testing::Message() << size << " bytes, sides " << sides);
      body(size, (sides & 1U) != 0, (sides & 2U) != 0);
    }
  }
}

void exchange_messages(Endpoint& from, Peer peer, Endpoint& to) {
  for_each_case([&](std::size_t size, bool device_source, bool device_target) {
    const Payload expected = pattern(size, size);
    Either source(expected, device_source);
    Either target(Payload(size), device_target);
    Request send = from.send(peer, Tag{1}, source.buffer());
    if (size % 2 == 0) {
      ASSERT_TRUE(eventually([&] { return to.probe(any_peer, Tag{1}).has_value(); }));
    }
    Request receive = to.receive(any_peer, Tag{1}, target.buffer());
    ASSERT_EQ(finish(receive, from).error, Errc::ok);
    ASSERT_TRUE(target.read() == expected);
    ASSERT_EQ(finish(send, to).error, Errc::ok);
  });
}

void put_and_get(Endpoint& origin, Peer peer, Endpoint& owner) {
  for_each_case([&](std::size_t size, bool device_here, bool device_there) {
    const Payload expected = pattern(size, size + 1);
    Either source(expected, device_here);
    Either there(Payload(size), device_there);
    Either back(Payload(size), device_here);
    const Region region = owner.expose(there.buffer());
    Request put = origin.put({peer, region.key()}, source.buffer());
    ASSERT_EQ(finish(put, owner).error, Errc::ok);
    ASSERT_TRUE(there.read() == expected);
    Request get = origin.get({peer, region.key()}, back.buffer());
    ASSERT_EQ(finish(get, owner).error, Errc::ok);
    ASSERT_TRUE(back.read() == expected);
  });
}

class Gpu : public Pair {
 protected:
  ~Gpu() override {
    if (!real_gpu()) cuda_double()->stalled = cuda_double()->capturing = false;
  }

  std::pair<Status, Status> pass(const ConstBuffer& source, const Buffer& target) {
    Request receive = b.receive(to_a, Tag{1}, target);
    Request send = a.send(to_b, Tag{1}, source);
    const Status sent = finish(send, b);
    if (!sent.ok() && !sent.may_have_taken_effect) receive.cancel();
    return {sent, finish(receive, a)};
  }

  // With more fragments than a channel may hold at once.
  void expect_that_it_still_works() {
    const DeviceMemory source(pattern(9 * mib, 77));
    const DeviceMemory target(9 * mib);
    EXPECT_EQ(pass(source.buffer(), target.buffer()).second.error, Errc::ok);
    EXPECT_TRUE(target.read() == source.read());
  }
};
// To a stager, one daemon is the same as two.
INSTANTIATE_TEST_SUITE_P(Over, Gpu, testing::Values(Way::shm, Way::embedded, Way::two_daemons), name_of);

TEST_P(Gpu, MessagesArriveWhole) { exchange_messages(a, to_b, b); }

TEST_P(Gpu, PutsAndGetsArriveWhole) { put_and_get(a, to_b, b); }

TEST(GpuAlone, AnEndpointReachesItself) {
  Endpoint endpoint({.rails = {"udp:lo"}});
  exchange_messages(endpoint, endpoint.self(), endpoint);
  put_and_get(endpoint, endpoint.self(), endpoint);
}

TEST_P(Gpu, AllocatedRegionsAndCallsThatCopyTakeDeviceBuffers) {
  const DeviceMemory source(pattern(mib, 1), {.pooled = true});
  const DeviceMemory back(mib, {.pooled = true});
  const Memory memory = b.allocate(mib);
  const Region region = b.expose({memory.data(), mib});
  a.post_put({}, {to_b, region.key()}, source.buffer());
  EXPECT_EQ(next_completion(a).status.error, Errc::ok);
  a.post_get({}, {to_b, region.key()}, back.buffer());
  EXPECT_EQ(next_completion(a).status.error, Errc::ok);
  EXPECT_TRUE(back.read() == source.read());

  const Payload small = pattern(100, 2);
  source.write(small);
  ASSERT_EQ(a.try_put({to_b, region.key()}, source.part(0, 100)), Errc::ok);
  ASSERT_EQ(a.try_send(to_b, Tag{1}, source.part(0, 100)), Errc::ok);
  source.write(Payload(100));
  Payload received(100);
  EXPECT_TRUE(b.receive(to_a, Tag{1}, received).wait().ok());
  EXPECT_TRUE(a.flush().wait().ok());
  EXPECT_EQ(received, small);
  EXPECT_EQ(Payload(memory.data(), memory.data() + 100), small);
}

TEST_P(Gpu, AShortBufferIsFilledAndNoMore) {
  for (const std::size_t size : {std::size_t{100}, mib + 5}) {
    Payload expected = pattern(2 * size, 3);
    const DeviceMemory source(expected);
    const DeviceMemory target(2 * size);
    const Status status = pass(source.buffer(), target.part(0, size)).second;
    EXPECT_EQ(status.error, Errc::truncated);
    EXPECT_EQ(status.size, 2 * size);
    std::fill(expected.begin() + static_cast<std::ptrdiff_t>(size), expected.end(), std::byte{});
    EXPECT_TRUE(target.read() == expected);
  }
}

TEST_P(Gpu, BuffersInPiecesKeepTheirOrder) {
  std::mt19937_64 random(5);
  for (const std::size_t size : {std::size_t{3000}, 3 * mib}) {
    const Payload expected = pattern(size, 4);
    const DeviceMemory source(expected);
    const DeviceMemory target(size);
    const auto cut = [&](const DeviceMemory& memory) {
      std::vector<iovec> pieces;
      for (std::size_t at = 0; at < size; at += pieces.back().iov_len) {
        pieces.push_back({memory.address() + at, std::min<std::size_t>(random() % (size / 4), size - at)});
      }
      return pieces;
    };
    const std::vector<iovec> from = cut(source);
    const std::vector<iovec> to = cut(target);
    EXPECT_TRUE(pass(Buffer::from_pieces(from, MemoryKind::cuda), Buffer::from_pieces(to, MemoryKind::cuda))
                    .second.ok());
    EXPECT_TRUE(target.read() == expected);
  }
}

TEST_P(Gpu, StridesApplyAtBothEnds) {
  for (const std::size_t block : {std::size_t{24}, std::size_t{40'000}}) {
    const Payload bytes = pattern(8 * block, 6);
    const DeviceMemory source(bytes);
    const DeviceMemory target(12 * block);
    const Region region = b.expose(target.buffer());
    Request put = a.put({to_b, region.key(), 0, {block, 3 * block}}, source.part(0, 7 * block),
                        {.local_stride{block, 2 * block}});
    ASSERT_EQ(finish(put, b).error, Errc::ok);
    Payload expected(12 * block);
    for (std::size_t index = 0; index < 4; ++index)
      std::memcpy(&expected[3 * index * block], &bytes[2 * index * block], block);
    EXPECT_TRUE(target.read() == expected);
  }
}

TEST_P(Gpu, ManyTransfersGoBothWaysAtOnce) {
  constexpr std::size_t count = 80;
  constexpr std::size_t size = 70'001;
  const DeviceMemory source(pattern(count * size, 7));
  const DeviceMemory at_a(count * size);
  const DeviceMemory at_b(count * size);
  std::vector<Request> requests;
  for (std::size_t index = 0; index < count; ++index) {
    requests.push_back(a.send(to_b, Tag{index}, source.part(index * size, size)));
    requests.push_back(b.send(to_a, Tag{index}, source.part(index * size, size)));
    requests.push_back(a.receive(to_b, Tag{index}, at_a.part(index * size, size)));
    requests.push_back(b.receive(to_a, Tag{index}, at_b.part(index * size, size)));
  }
  // With no other call, the assist thread does the other endpoint's part.
  for (Request& request : requests) ASSERT_EQ(request.wait().error, Errc::ok);
  EXPECT_TRUE(at_a.read() == source.read());
  EXPECT_TRUE(at_b.read() == source.read());
}

TEST_P(Gpu, EachOfAStreamOfSmallPutsIsAppliedOrFails) {
  constexpr std::size_t count = 100;
  const DeviceMemory source(pattern(8 * count, 15));
  std::optional<DeviceMemory> target(std::in_place, 8 * count);
  const Region region = b.expose(target->buffer());
  const auto put_all = [&](Errc expected) {
    for (std::size_t at = 0; at < 8 * count; at += 8)
      a.post_put({}, {to_b, region.key(), at}, source.part(at, 8));
    for (std::size_t index = 0; index < count; ++index) ASSERT_EQ(next_completion(a).status.error, expected);
  };
  put_all(Errc::ok);
  EXPECT_TRUE(target->read() == source.read());
  target.reset();
  put_all(Errc::device_failure);
}

TEST_P(Gpu, AtomicsOnDeviceMemoryAreRefused) {
  const DeviceMemory word(8);
  std::uint64_t host_word = 0;
  const Region on_device = b.expose(word.buffer());
  const Region on_host = b.expose(bytes_of(host_word));
  EXPECT_EQ(a.atomic({to_b, on_device.key()}, Op::add, std::uint64_t{1}).wait().error, Errc::access_denied);
  EXPECT_EQ(a.accumulate({to_b, on_host.key()}, {.operand = word.buffer()}).wait().error,
            Errc::invalid_argument);
  EXPECT_EQ(a.accumulate({to_b, on_host.key()}, {.op = Op::read, .result = word.buffer()}).wait().error,
            Errc::invalid_argument);
  EXPECT_EQ(a.try_accumulate({to_b, on_host.key()}, {.operand = word.buffer()}), Errc::invalid_argument);
  EXPECT_EQ(word.read(), Payload(8));
}

TEST_P(Gpu, ABufferThatIsNotWhatItClaimsFailsOnlyItsOperation) {
  for (const std::size_t size : {std::size_t{8}, 3 * mib}) {
    Payload host(size);
    const DeviceMemory sound(size);
    const Region region = b.expose(sound.buffer());
    for (const Buffer& wrong : {Buffer(host.data(), size, MemoryKind::cuda), sound.part(4, size)}) {
      EXPECT_THROW(check_memory(wrong), Error);
      EXPECT_THROW(static_cast<void>(a.expose(wrong)), Error);
      const auto [sent, received] = pass(wrong, host);
      EXPECT_EQ(sent.error, Errc::device_failure);
      EXPECT_FALSE(received.ok());
      EXPECT_EQ(pass(host, wrong).second.error, Errc::device_failure);
      EXPECT_EQ(a.put({to_b, region.key()}, wrong).wait().error, Errc::device_failure);
      EXPECT_EQ(a.get({to_b, region.key()}, wrong).wait().error, Errc::device_failure);
      if (size > Endpoint::try_send_limit) continue;
      EXPECT_EQ(a.try_send(to_b, Tag{}, wrong), Errc::device_failure);
      EXPECT_EQ(a.try_put({to_b, region.key()}, wrong), Errc::device_failure);
    }
  }
  expect_that_it_still_works();
}

TEST_P(Gpu, ARegionThatWasFreedFailsItsOriginAndSendsNoNotice) {
  std::optional<DeviceMemory> memory(std::in_place, 3 * mib);
  Payload host(3 * mib);
  const Region region = b.expose(memory->buffer());
  memory.reset();
  for (const std::size_t size : {std::size_t{8}, host.size()}) {
    EXPECT_EQ(a.put({to_b, region.key()}, {host.data(), size}, {.notice = Notice{}}).wait().error,
              Errc::device_failure);
    EXPECT_EQ(a.get({to_b, region.key()}, {host.data(), size}, {.notice = Notice{}}).wait().error,
              Errc::device_failure);
  }
  expect_that_it_still_works();
  EXPECT_FALSE(b.probe(to_a, Tag{}));
}

// A fault kills the context, as a crashed kernel does. The application then resets the device.
TEST_P(Gpu, AFaultAtAnyCopyIsReportedAndAResetRecovers) {
  SLUICE_REQUIRE_DOUBLE();
  const Payload bytes = pattern(3 * mib, 8);
  for (int copies = 1; copies <= 6; ++copies) {
    {
      const DeviceMemory source(bytes, {.device = 1});
      const DeviceMemory target(bytes.size(), {.device = 1});
      cuda_double()->copies_until_fault = copies;
      const auto [sent, received] = pass(source.buffer(), target.buffer());
      EXPECT_FALSE(sent.ok());
      EXPECT_FALSE(received.ok());
      EXPECT_TRUE(sent.error == Errc::device_failure || received.error == Errc::device_failure);
    }
    ASSERT_EQ(cuda_symbol<int(int)>("cuDevicePrimaryCtxReset_v2")(1), 0);
  }
  const DeviceMemory source(bytes, {.device = 1, .pooled = true});
  const DeviceMemory target(bytes.size(), {.device = 1});
  EXPECT_TRUE(pass(source.buffer(), target.buffer()).second.ok());
  EXPECT_TRUE(target.read() == bytes);
}

TEST_P(Gpu, CopiesOverlapAndNoneOutlastsItsOperation) {
  SLUICE_REQUIRE_DOUBLE();
  CudaDouble& cuda = *cuda_double();
  Payload host = pattern(4 * mib, 9);
  const DeviceMemory device(host.size());
  // Each begins a transfer whose copies never finish by themselves, and ends it.
  const auto under_way = [&] { return eventually([&] { return cuda.copies_under_way >= 4; }); };
  cuda.stalled = true;
  for (const bool sends : {false, true}) {
    Request other = sends ? b.receive(to_a, Tag{}, host) : b.send(to_a, Tag{}, host);
    Request request = sends ? a.send(to_b, Tag{}, device.buffer()) : a.receive(to_b, Tag{}, device.buffer());
    ASSERT_TRUE(under_way());
    EXPECT_FALSE(request.test());
    request = {};
    EXPECT_EQ(cuda.copies_under_way, 0);
    EXPECT_EQ(other.wait().error, Errc::abandoned_by_peer);
  }
  for (const bool puts : {false, true}) {
    Region region = a.expose(device.buffer());
    Request request = puts ? b.put({to_a, region.key()}, host) : b.get({to_a, region.key()}, host);
    ASSERT_TRUE(under_way());
    region.close();
    EXPECT_EQ(cuda.copies_under_way, 0);
    EXPECT_EQ(request.wait().error, Errc::region_closed);
  }
  Request receive = b.receive(to_a, Tag{}, host);
  Request send = a.send(to_b, Tag{}, device.buffer());
  ASSERT_TRUE(under_way());
  b.close();
  EXPECT_FALSE(send.wait().ok());
  EXPECT_EQ(cuda.copies_under_way, 0);
}

TEST_P(Gpu, BulkUsesPooledFragmentsAndLeavesTheThreadAsItWas) {
  SLUICE_REQUIRE_DOUBLE();
  CudaDouble& cuda = *cuda_double();
  const DeviceMemory source(pattern(24 * mib, 10));
  const DeviceMemory target(24 * mib);
  const std::size_t pageable = cuda.pageable_bytes;
  const std::size_t registered = cuda.bytes_registered;
  std::atomic<std::size_t>& expected = GetParam() == Way::shm ? cuda.device_bytes : cuda.pinned_bytes;
  const std::size_t before = expected;
  cuda.capturing = true;
  EXPECT_TRUE(pass(source.buffer(), target.buffer()).second.ok());
  cuda.capturing = false;
  EXPECT_EQ(expected - before, 2 * 24 * mib);
  EXPECT_EQ(cuda.pageable_bytes, pageable);
  EXPECT_LE(cuda.bytes_registered - registered, 16 * mib);

  gpu::cuda::Context context = nullptr;
  auto mode = gpu::cuda::CaptureMode::global;
  cuda_symbol<int(gpu::cuda::Context*)>("cuCtxGetCurrent")(&context);
  gpu::driver().exchange_capture_mode(&mode);
  EXPECT_EQ(context, nullptr);
  EXPECT_EQ(mode, gpu::cuda::CaptureMode::global);
}

TEST(GpuAlone, WithNoMemoryToPinOrShareTransfersStillArrive) {
  SLUICE_REQUIRE_DOUBLE();
  CudaDouble& cuda = *cuda_double();
  const auto reset = [] { cuda_symbol<int(int)>("cuDevicePrimaryCtxReset_v2")(1); };
  reset();
  {
    const DeviceMemory source(pattern(3 * mib, 11), {.device = 1});
    const DeviceMemory target(3 * mib, {.device = 1});
    Endpoint endpoint({.rails = {"udp:lo"}});
    const std::size_t pageable = cuda.pageable_bytes;
    cuda.refuses_pinning = cuda.refuses_allocation = true;
    Request receive = endpoint.receive(any_peer, Tag{}, target.buffer());
    EXPECT_TRUE(endpoint.send(endpoint.self(), Tag{}, source.buffer()).wait().ok());
    cuda.refuses_pinning = cuda.refuses_allocation = false;
    EXPECT_EQ(cuda.pageable_bytes - pageable, 6 * mib);
    EXPECT_TRUE(target.read() == source.read());

    const std::size_t shared = cuda.device_bytes;
    EXPECT_TRUE(eventually([&] {
      receive = endpoint.receive(any_peer, Tag{}, target.buffer());
      return endpoint.send(endpoint.self(), Tag{}, source.buffer()).wait().ok() && receive.wait().ok() &&
             cuda.device_bytes != shared;
    })) << "the shortage has passed";
  }
  reset();
}

TEST(GpuAlone, SinksThatLoansWillFillDoNotMakePinnedMemoryScarce) {
  SLUICE_REQUIRE_DOUBLE();
  const DeviceMemory source(pattern(8 * mib, 12));
  const DeviceMemory target(8 * mib);
  Endpoint endpoint({.rails = {"udp:lo"}});
  std::vector<gpu::Fragment> others;
  for (const bool first : {true, false}) {
    cuda_double()->stalled = !first;
    Request receive = endpoint.receive(any_peer, Tag{}, target.buffer());
    Request send = endpoint.send(endpoint.self(), Tag{}, source.buffer());
    if (!first) {
      EXPECT_TRUE(eventually([&] { return !send.test() && cuda_double()->copies_under_way == 8; }));
      EXPECT_FALSE(gpu::Fragment::scarce());
      cuda_double()->stalled = false;
    }
    EXPECT_TRUE(send.wait().ok() && receive.wait().ok());
    others.resize(60);
    for (auto& fragment : others) fragment = gpu::Fragment::pinned(gpu::Context::of(source.buffer()), mib);
  }
}

// Another process on this host, which has the same bytes as `here` once started.
class GpuProcesses : public testing::Test {
 protected:
  static constexpr std::size_t size = 9 * mib + 1;

  void start(int device) {
    Launch launch;
    if (real_gpu()) launch.environment["SLUICE_TEST_CUDA"] = "real";
    process.emplace(Command{built("tests/bin/gpu_peer"), endpoint.address().to_string(),
                            std::to_string(device), std::to_string(size)},
                    launch);
    peer = endpoint.receive(any_peer, Tag{}, {}, after(patience)).wait().peer;
    ASSERT_EQ(endpoint.send(peer, Tag{}, here.buffer()).wait().error, Errc::ok) << process->err();
  }

  void echo_put_and_get() {
    ASSERT_EQ(endpoint.receive(peer, Tag{}, back.buffer()).wait().error, Errc::ok);
    EXPECT_TRUE(back.read() == here.read());
    here.write(pattern(size, 13));
    ASSERT_EQ(endpoint.put({peer, Key{1}}, here.buffer()).wait().error, Errc::ok);
    ASSERT_EQ(endpoint.get({peer, Key{1}}, back.buffer()).wait().error, Errc::ok);
    EXPECT_TRUE(back.read() == here.read());
    EXPECT_TRUE(endpoint.send(peer, Tag{}, {}).wait().ok());
    EXPECT_TRUE(process->wait().ok()) << process->wait();
    endpoint.close();
  }

  DeviceMemory here{pattern(size, 12)};
  DeviceMemory back{size};
  Endpoint endpoint{{.rails = {"udp:lo"}, .same_host = true}};
  std::optional<Process> process;
  Peer peer{};
};

TEST_F(GpuProcesses, BytesGoByIpcAndNeverThroughTheHost) {
  if (real_gpu()) return start(0), echo_put_and_get();
  CudaDouble& cuda = *cuda_double();
  const std::size_t pinned = cuda.pinned_bytes;
  const std::size_t imported = cuda.imported_bytes;
  start(0);
  echo_put_and_get();
  EXPECT_EQ(cuda.pinned_bytes, pinned);
  // The get's last byte is too little for a sink, and travels in a record.
  EXPECT_EQ(cuda.imported_bytes - imported, 2 * size - 1);
  EXPECT_EQ(cuda.imports_open, 0);
}

TEST_F(GpuProcesses, DevicesWithNoPathBetweenThemUseTheHost) {
  SLUICE_REQUIRE_DOUBLE();
  const std::size_t imported = cuda_double()->imported_bytes;
  start(1);
  echo_put_and_get();
  EXPECT_EQ(cuda_double()->imported_bytes, imported);
}

TEST_F(GpuProcesses, APeerThatDiesWhileItLendsFailsTheReceive) {
  SLUICE_REQUIRE_DOUBLE();
  CudaDouble& cuda = *cuda_double();
  start(0);
  cuda.stalled = true;
  Request receive = endpoint.receive(peer, Tag{}, back.buffer());
  EXPECT_TRUE(eventually([&] { return cuda.imports_open != 0; }));
  process->signal(SIGKILL);
  EXPECT_EQ(receive.wait().error, Errc::peer_died);
  cuda.stalled = false;
  EXPECT_EQ(cuda.copies_under_way, 0);
  EXPECT_EQ(cuda.imports_open, 0);
}

TEST(GpuAlone, LibcudaIsLoadedOnlyForADeviceBuffer) {
  const Outcome outcome =
      run({built("tests/bin/gpu_peer")}, {.environment{{"LD_LIBRARY_PATH", built("tests/cuda")}}});
  EXPECT_EQ(outcome.out, "sent\nrefused with libcuda\nrefused with libcuda\nsent with libcuda\n") << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("is said to be CUDA memory, but is not"));
}

TEST(GpuAlone, WithNoUsableLibcudaADeviceBufferIsRefused) {
  // It hides the real one, on a machine that has that.
  const TempDir folder;
  write_file(folder / "libcuda.so.1", "");
  const Outcome outcome =
      run({built("tests/bin/gpu_peer")}, {.environment{{"LD_LIBRARY_PATH", folder.path()}}});
  EXPECT_EQ(outcome.out, "sent\nrefused\nrefused\nsent\n") << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("the driver does not load"));
}

TEST(CudaDouble, HasTheRulesOfRealHardware) {
  SLUICE_REQUIRE_DOUBLE();
  using gpu::cuda::Result;
  const DeviceMemory memory(pattern(64, 14));
  const Outcome touched = Process::fork([&] {
                            std::signal(SIGSEGV, SIG_DFL);  // not a sanitizer's handler
                            std::printf("%d\n", *reinterpret_cast<volatile char*>(memory.address()));
                          }).wait();
  EXPECT_EQ(touched.signal, SIGSEGV);

  const gpu::cuda::Driver& cuda = gpu::driver();
  gpu::cuda::Context context = nullptr;
  gpu::cuda::Stream stream = nullptr;
  EXPECT_NE(cuda.create_stream(&stream, gpu::cuda::stream_non_blocking), Result::success);
  cuda.retain_primary_context(&context, 0);
  cuda.push_context(context);
  ASSERT_EQ(cuda.create_stream(&stream, gpu::cuda::stream_non_blocking), Result::success);

  const DeviceMemory target(64);
  const gpu::cuda::Pointer first = gpu::pointer_of(memory.address());
  EXPECT_NE(cuda.copy_async(gpu::pointer_of(target.address()), first + 1, 64, stream), Result::success);
  EXPECT_EQ(cuda.copy_async(gpu::pointer_of(target.address()), first, 64, stream), Result::success);
  EXPECT_EQ(target.read(), Payload(64));
  cuda.synchronize_stream(stream);
  EXPECT_EQ(target.read(), memory.read());

  gpu::cuda::IpcHandle handle;
  gpu::cuda::Pointer opened = 0;
  EXPECT_NE(cuda.export_memory(&handle, first + 8), Result::success);
  EXPECT_EQ(cuda.export_memory(&handle, first), Result::success);
  EXPECT_NE(cuda.import_memory(&opened, handle, gpu::cuda::ipc_lazy_enable_peer_access), Result::success);
  cuda.pop_context(&context);
}

}  // namespace
}  // namespace sluice::test
