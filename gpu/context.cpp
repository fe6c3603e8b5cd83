#include "gpu/context.hpp"

#include <map>

#include "core/bytes.hpp"
#include "core/error.hpp"

namespace sluice::gpu {
namespace {

struct Allocation {
  cuda::Context context = nullptr;
  unsigned memory_type = 0;
  int device = 0;
  cuda::Pointer start = 0;
  std::size_t size = 0;
};

Allocation allocation_of(const ConstBuffer& run) {
  using enum cuda::Attribute;
  Allocation found;
  std::array attributes{context, memory_type, device_ordinal, range_start, range_size};
  std::array<void*, attributes.size()> values{static_cast<void*>(&found.context), &found.memory_type,
                                              &found.device, &found.start, &found.size};
  const cuda::Pointer first = pointer_of(run.data());
  const cuda::Result result =
      driver().pointer_attributes(attributes.size(), attributes.data(), values.data(), first);
  if (result != cuda::Result::not_initialized) require(result, "look up a CUDA buffer");
  if (found.memory_type == 0) {
    fail(Errc::device_failure, "the buffer at {:#x} is said to be CUDA memory, but is not, or has been freed",
         first);
  }
  // The other type is pinned host memory, which libfabric too counts as CUDA's.
  if (found.memory_type == cuda::memory_type_device && run.size() > found.size - (first - found.start)) {
    fail(Errc::device_failure, "the {} bytes at {:#x} run past the end of their CUDA allocation", run.size(),
         first);
  }
  return found;
}

class Registry {
 public:
  Context& find(const Allocation& allocation) {
    const std::lock_guard lock(mutex_);
    const cuda::Context handle =
        allocation.context != nullptr ? allocation.context : primary(allocation.device);
    unsigned long long id = 0;
    require(driver().context_id(handle, &id), "use a CUDA buffer's context");
    return by_id_.try_emplace(id, handle, id).first->second;
  }

 private:
  // Memory from a pool or from cuMemMap belongs to a device, and to no context.
  cuda::Context primary(int ordinal) {
    cuda::Context& handle = primaries_[ordinal];
    unsigned long long id = 0;
    if (handle != nullptr && driver().context_id(handle, &id) == cuda::Result::success) return handle;
    int device = 0;
    require(driver().device(&device, ordinal), "find a CUDA buffer's device");
    require(driver().retain_primary_context(&handle, device), "retain the primary CUDA context");
    return handle;
  }

  std::mutex mutex_;
  std::map<unsigned long long, Context> by_id_;
  std::map<int, cuda::Context> primaries_;
};

}  // namespace

Context::Scope::Scope(const Context& context) {
  unsigned long long id = 0;
  if (driver().context_id(context.handle_, &id) != cuda::Result::success || id != context.id_) {
    fail(Errc::device_failure, "a CUDA context went while in use; close endpoints before resetting a device");
  }
  require(driver().push_context(context.handle_), "make a CUDA context current");
  driver().exchange_capture_mode(&mode_);
}

Context::Scope::~Scope() {
  driver().exchange_capture_mode(&mode_);
  cuda::Context popped = nullptr;
  driver().pop_context(&popped);
}

Context& Context::of(const ConstBuffer& run) {
  static auto& registry = *new Registry;  // outlasts the endpoints that exit handlers close
  return registry.find(allocation_of(run));
}

Context::Context(cuda::Context handle, unsigned long long id) : handle_(handle), id_(id) {
  const Scope scope(*this);
  // An ordinary stream would wait for a kernel in the default stream, which may be waiting for our bytes.
  for (cuda::Stream& stream : streams_) {
    require(driver().create_stream(&stream, cuda::stream_non_blocking), "create a CUDA stream");
  }
}

// cuMemcpy would use the default stream, and may return before the bytes have reached the device.
void Context::copy(void* to, const void* from, std::size_t size) {
  const Scope scope(*this);
  const cuda::Stream stream = streams_[raw(Purpose::small)];
  require(driver().copy_async(pointer_of(to), pointer_of(from), size, stream), "start a CUDA copy");
  require(driver().synchronize_stream(stream), "finish a CUDA copy");
}

cuda::Event Context::take_event() {
  const std::lock_guard lock(mutex_);
  cuda::Event event = nullptr;
  if (spare_events_.empty()) {
    require(driver().create_event(&event, cuda::event_disable_timing), "create a CUDA event");
  } else {
    event = spare_events_.back();
    spare_events_.pop_back();
  }
  return event;
}

void Context::return_event(cuda::Event event) {
  const std::lock_guard lock(mutex_);
  spare_events_.push_back(event);
}

Copy::Copy(Context& context, Context::Purpose purpose, void* to, const void* from, std::size_t size)
    : context_(context) {
  attempt([&] {
    const Context::Scope scope(context);
    const cuda::Stream stream = context.streams_[raw(purpose)];
    event_ = context.take_event();
    require(driver().copy_async(pointer_of(to), pointer_of(from), size, stream), "start a CUDA copy");
    const cuda::Result recorded = driver().record_event(event_, stream);
    if (recorded != cuda::Result::success) driver().synchronize_stream(stream);
    require(recorded, "follow a CUDA copy");
    state_ = State::running;
  });
}

Copy::~Copy() {
  if (state_ == State::running) {
    attempt([&] {
      const Context::Scope scope(context_);
      require(driver().synchronize_event(event_), "finish a CUDA copy");
    });
  }
  if (event_ != nullptr) context_.return_event(event_);
}

Copy::State Copy::poll() {
  if (state_ != State::running) return state_;
  const bool sound = attempt([&] {
    const Context::Scope scope(context_);
    const cuda::Result result = driver().query_event(event_);
    if (result == cuda::Result::not_ready) return;
    require(result, "finish a CUDA copy");
    state_ = State::done;
  });
  if (!sound) state_ = State::failed;
  return state_;
}

}  // namespace sluice::gpu
