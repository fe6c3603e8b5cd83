// A stand-in for libcuda.so.1, with two devices that have no path between them. Where the real driver may be
// early or late, it is as late as allowed; where the real one is undefined, it aborts. docs/gpu.md lists its
// rules.
#include "tests/gpu/double.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "gpu/cuda.hpp"

using namespace sluice::gpu;
using cuda::Pointer;
using cuda::Result;
using Clock = std::chrono::steady_clock;

[[gnu::visibility("default")]] constinit sluice::test::CudaDouble cuda_double;

struct cuda::OpaqueContext {
  unsigned long long id = 0;  // zero unless active
  Result fault = Result::success;
};

struct cuda::OpaqueStream {
  struct Copy {
    std::byte* to;
    const std::byte* from;
    std::size_t size;
    Clock::time_point ready;
    bool faults;
    std::vector<std::byte> staged;
  };

  Context context;
  unsigned long long context_id;
  std::deque<Copy> copies{};
  std::size_t finished = 0;
};

struct cuda::OpaqueEvent {
  Context context;
  unsigned long long context_id;
  Stream stream = nullptr;
  std::size_t copies = 0;  // of the stream's, that it waits for
  bool asked = false;
};

namespace {

constexpr Result ok = Result::success;
constexpr Result invalid_value{1};
constexpr Result out_of_memory{2};
constexpr Result invalid_device{101};
constexpr Result invalid_context{201};
constexpr Result peer_access_unsupported{217};
constexpr Result invalid_handle{400};
constexpr Result illegal_address{700};
constexpr Result context_is_destroyed{709};
constexpr Result already_registered{712};

constexpr auto copy_time = std::chrono::microseconds(100);

struct Handle {
  pid_t owner;
  int descriptor;
  int device;
  std::size_t size;
  unsigned long long serial;
};

// Its address is mapped with no access, so the CPU faults on it. The bytes are in `shadow`.
struct Allocation {
  std::size_t size;
  std::byte* shadow;
  int descriptor;
  cuda::Context context;
  Handle handle;
  bool pooled = false;
  std::size_t openings = 0;  // of another process's
};

struct Registration {
  std::size_t size;
  cuda::Context context;
};

struct Machine {
  std::mutex mutex;
  pid_t initialised_by = 0;
  unsigned long long serial = 0;
  std::array<cuda::OpaqueContext, 2> primaries;
  std::map<Pointer, Allocation> allocations;
  std::map<Pointer, Registration> registrations;
  std::deque<cuda::OpaqueStream> streams;
  std::deque<cuda::OpaqueEvent> events;
};

Machine& machine = *new Machine;
thread_local std::array<cuda::Context, 8> context_stack;
thread_local std::size_t context_depth = 0;
thread_local cuda::CaptureMode capture_mode = cuda::CaptureMode::global;

void forbid(bool condition, const char* what) {
  if (!condition) return;
  std::fprintf(stderr, "CUDA double: %s\n", what);
  std::abort();
}

cuda::Context current() { return context_depth == 0 ? nullptr : context_stack.at(context_depth - 1); }
int device_of(cuda::Context context) { return static_cast<int>(context - machine.primaries.data()); }

// A child of a fork cannot use what its parent initialised.
template <class Body>
Result call(Body body) {
  const std::lock_guard lock(machine.mutex);
  return machine.initialised_by == getpid() ? body() : Result::not_initialized;
}

template <class Body>
Result call_in_context(Body body) {
  return call([&] {
    if (current() == nullptr) return invalid_context;
    if (current()->id == 0) return context_is_destroyed;
    return current()->fault != ok ? current()->fault : body();
  });
}

template <class Body>
Result call_unsafe_for_capture(Body body) {
  forbid(cuda_double.capturing && capture_mode != cuda::CaptureMode::relaxed,
         "a call ruined a graph capture");
  return call_in_context(body);
}

template <class Object>
bool is_current(Object* object) {
  forbid(object == nullptr, "the default stream waits for the application's kernels");
  forbid(object->context->id != object->context_id, "a stream or event was used after its context had gone");
  return object->context == current();
}

template <class Map>
auto* holding(Map& map, Pointer pointer) {
  auto next = map.upper_bound(pointer);
  const bool inside = next != map.begin() && pointer - (--next)->first < next->second.size;
  return inside ? &*next : nullptr;
}

Result finish(cuda::Stream stream, std::size_t copies, Clock::time_point now = Clock::time_point::max()) {
  for (; stream->finished < copies; ++stream->finished) {
    const cuda::OpaqueStream::Copy& copy = stream->copies.front();
    if (now < copy.ready) return Result::not_ready;
    if (copy.faults) stream->context->fault = illegal_address;
    if (stream->context->fault == ok)
      std::memcpy(copy.to, copy.staged.empty() ? copy.from : copy.staged.data(), copy.size);
    stream->copies.pop_front();
    --cuda_double.copies_under_way;
  }
  return stream->context->fault;
}

Result finish_all(cuda::Stream stream) { return finish(stream, stream->finished + stream->copies.size()); }

Pointer map(int descriptor, const Handle& handle) {
  void* const shadow = mmap(nullptr, handle.size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  void* const address = mmap(nullptr, handle.size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  forbid(shadow == MAP_FAILED || address == MAP_FAILED, "cannot map memory");
  machine.allocations.emplace(pointer_of(address), Allocation{handle.size, static_cast<std::byte*>(shadow),
                                                              descriptor, current(), handle});
  return pointer_of(address);
}

void unmap(Pointer pointer) {
  const Allocation allocation = machine.allocations.extract(pointer).mapped();
  const auto inside = [&](const std::byte* at) {
    return pointer_of(at) - pointer_of(allocation.shadow) < allocation.size;
  };
  for (const cuda::OpaqueStream& stream : machine.streams) {
    for (const auto& copy : stream.copies) {
      forbid(stream.context->fault == ok && (inside(copy.to) || inside(copy.from)),
             "memory was released under a copy");
    }
  }
  munmap(address_of(pointer), allocation.size);
  munmap(allocation.shadow, allocation.size);
  close(allocation.descriptor);
}

Result allocate(Pointer* pointer, std::size_t size, bool pooled) {
  return call_unsafe_for_capture([&] {
    if (size == 0) return invalid_value;
    if (cuda_double.refuses_allocation) return out_of_memory;
    const int descriptor = memfd_create("cuda-double", MFD_CLOEXEC);
    if (descriptor < 0 || ftruncate(descriptor, static_cast<off_t>(size)) != 0) return out_of_memory;
    *pointer = map(descriptor, {getpid(), descriptor, device_of(current()), size, ++machine.serial});
    machine.allocations.at(*pointer).pooled = pooled;
    return ok;
  });
}

// One end of a copy.
struct End {
  End(Pointer pointer, std::size_t size) : bytes(address_of(pointer)) {
    if (auto* const found = holding(machine.allocations, pointer)) {
      allocation = &found->second;
      bytes = allocation->shadow + (pointer - found->first);
      fits = pointer - found->first + size <= allocation->size;
    } else if (auto* const pin = holding(machine.registrations, pointer)) {
      pinned = true;
      fits = pointer - pin->first + size <= pin->second.size;
    }
  }

  [[nodiscard]] bool pageable() const { return allocation == nullptr && !pinned; }
  [[nodiscard]] bool imported() const { return allocation != nullptr && allocation->openings != 0; }

  std::byte* bytes;
  const Allocation* allocation = nullptr;
  bool pinned = false;
  bool fits = true;
};

void count(const End& to, const End& from, std::size_t size) {
  ++cuda_double.copies_under_way;
  if (to.pageable() || from.pageable()) {
    cuda_double.pageable_bytes += size;
  } else if (to.pinned || from.pinned) {
    cuda_double.pinned_bytes += size;
  } else {
    (to.imported() || from.imported() ? cuda_double.imported_bytes : cuda_double.device_bytes) += size;
  }
}

void describe(Pointer pointer, cuda::Attribute attribute, void* value) {
  const auto* const found = holding(machine.allocations, pointer);
  const auto* const pin = holding(machine.registrations, pointer);
  const auto answer = [&](auto result) { std::memcpy(value, &result, sizeof result); };
  switch (attribute) {
    case cuda::Attribute::context:
      if (pin != nullptr) return answer(pointer_of(pin->second.context));
      return answer(pointer_of(found == nullptr || found->second.pooled ? nullptr : found->second.context));
    case cuda::Attribute::memory_type:
      return answer(found != nullptr ? cuda::memory_type_device : pin != nullptr ? 1U : 0U);
    case cuda::Attribute::device_ordinal:
      return answer(found == nullptr ? 0 : found->second.handle.device);
    case cuda::Attribute::range_start:
      return answer(found == nullptr ? 0 : found->first);
    case cuda::Attribute::range_size:
      return answer(found == nullptr ? 0 : found->second.size);
  }
  forbid(true, "an attribute that the double lacks");
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

Result cuInit(unsigned flags) {
  const std::lock_guard lock(machine.mutex);
  if (machine.initialised_by == 0) machine.initialised_by = getpid();
  return flags != 0 ? invalid_value : machine.initialised_by == getpid() ? ok : Result::not_initialized;
}

Result cuGetErrorName(Result result, const char** name) {
  *name = result == illegal_address ? "CUDA_ERROR_ILLEGAL_ADDRESS" : nullptr;
  return *name != nullptr ? ok : invalid_value;
}

Result cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return call([&] { return ordinal == 0 || ordinal == 1 ? ok : invalid_device; });
}

Result cuDevicePrimaryCtxRetain(cuda::Context* context, int device) {
  return call([&] {
    *context = &machine.primaries.at(device);
    if ((*context)->id == 0) (*context)->id = ++machine.serial;
    return ok;
  });
}

// The handle comes back with the next retain, and nothing else does.
Result cuDevicePrimaryCtxReset_v2(int device) {
  return call([&] {
    const cuda::Context context = &machine.primaries.at(device);
    for (cuda::OpaqueStream& stream : machine.streams) {
      if (stream.context == context) finish_all(&stream);
    }
    for (const auto& [pointer, allocation] : std::map(machine.allocations)) {
      if (allocation.context == context) unmap(pointer);
    }
    std::erase_if(machine.registrations, [&](const auto& entry) { return entry.second.context == context; });
    *context = {};
    return ok;
  });
}

Result cuCtxGetId(cuda::Context context, unsigned long long* id) {
  return call([&] {
    if (context == nullptr) context = current();
    if (context == nullptr) return invalid_context;
    *id = context->id;
    return *id == 0 ? context_is_destroyed : ok;
  });
}

Result cuCtxGetCurrent(cuda::Context* context) {
  *context = current();
  return ok;
}

Result cuCtxPushCurrent_v2(cuda::Context context) {
  return call([&] {
    if (context == nullptr) return invalid_value;
    context_stack.at(context_depth++) = context;
    return ok;
  });
}

Result cuCtxPopCurrent_v2(cuda::Context* context) {
  return call([&] {
    if (context_depth == 0) return invalid_context;
    *context = context_stack.at(--context_depth);
    return ok;
  });
}

Result cuThreadExchangeStreamCaptureMode(cuda::CaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return ok;
}

Result cuPointerGetAttributes(unsigned count, cuda::Attribute* attributes, void** values, Pointer pointer) {
  return call([&] {
    for (unsigned index = 0; index < count; ++index) describe(pointer, attributes[index], values[index]);
    return ok;
  });
}

Result cuMemAlloc_v2(Pointer* pointer, std::size_t size) { return allocate(pointer, size, false); }

Result cuMemAllocAsync(Pointer* pointer, std::size_t size, cuda::Stream /*stream*/) {
  return allocate(pointer, size, true);
}

Result cuMemFree_v2(Pointer pointer) {
  return call_unsafe_for_capture([&] {
    const auto found = machine.allocations.find(pointer);
    if (found == machine.allocations.end() || found->second.openings != 0) return invalid_value;
    forbid(flock(found->second.descriptor, LOCK_EX | LOCK_NB) != 0,
           "memory was freed while a peer had it open");
    unmap(pointer);
    return ok;
  });
}

Result cuMemHostRegister_v2(void* memory, std::size_t size, unsigned /*flags*/) {
  return call_unsafe_for_capture([&] {
    if (cuda_double.refuses_pinning) return out_of_memory;
    if (holding(machine.registrations, pointer_of(memory)) != nullptr) return already_registered;
    machine.registrations[pointer_of(memory)] = {size, current()};
    cuda_double.bytes_registered += size;
    return ok;
  });
}

Result cuStreamCreate(cuda::Stream* stream, unsigned flags) {
  forbid(flags != cuda::stream_non_blocking, "a blocking stream waits for the application's kernels");
  return call_in_context([&] {
    *stream = &machine.streams.emplace_back(cuda::OpaqueStream{current(), current()->id});
    return ok;
  });
}

Result cuStreamSynchronize(cuda::Stream stream) {
  return call_unsafe_for_capture([&] { return is_current(stream) ? finish_all(stream) : invalid_handle; });
}

Result cuEventCreate(cuda::Event* event, unsigned /*flags*/) {
  return call_in_context([&] {
    *event = &machine.events.emplace_back(cuda::OpaqueEvent{current(), current()->id});
    return ok;
  });
}

Result cuEventRecord(cuda::Event event, cuda::Stream stream) {
  return call_in_context([&] {
    if (!is_current(event) || !is_current(stream)) return invalid_handle;
    *event = {event->context, event->context_id, stream, stream->finished + stream->copies.size()};
    return ok;
  });
}

Result cuEventQuery(cuda::Event event) {
  return call_unsafe_for_capture([&] {
    if (!is_current(event)) return invalid_handle;
    if (event->stream == nullptr || event->stream->finished >= event->copies) return ok;
    if (!std::exchange(event->asked, true) || cuda_double.stalled) return Result::not_ready;
    return finish(event->stream, event->copies, Clock::now());
  });
}

Result cuEventSynchronize(cuda::Event event) {
  return call_unsafe_for_capture([&] {
    if (!is_current(event)) return invalid_handle;
    return event->stream == nullptr ? ok : finish(event->stream, event->copies);
  });
}

// Neither end is touched until the copy is found finished. But pageable memory is read during the call, and
// a copy into it holds the caller up, so only pinned memory overlaps.
Result cuMemcpyAsync(Pointer destination, Pointer source, std::size_t size, cuda::Stream stream) {
  return call_in_context([&] {
    if (!is_current(stream)) return invalid_handle;
    const End to(destination, size);
    const End from(source, size);
    if (!to.fits || !from.fits) return invalid_value;
    forbid(destination < source + size && source < destination + size, "the ends of a copy overlap");
    count(to, from, size);
    const bool faults = cuda_double.copies_until_fault > 0 && --cuda_double.copies_until_fault == 0;
    stream->copies.push_back({to.bytes, from.bytes, size, Clock::now() + copy_time, faults, {}});
    if (from.pageable()) stream->copies.back().staged.assign(from.bytes, from.bytes + size);
    return to.pageable() ? finish_all(stream) : ok;
  });
}

Result cuIpcGetMemHandle(cuda::IpcHandle* handle, Pointer pointer) {
  return call_in_context([&] {
    const auto found = machine.allocations.find(pointer);
    if (found == machine.allocations.end() || found->second.pooled || found->second.openings != 0)
      return invalid_value;
    *handle = {};
    std::memcpy(handle->bytes.data(), &found->second.handle, sizeof(Handle));
    return ok;
  });
}

Result cuIpcOpenMemHandle_v2(Pointer* pointer, cuda::IpcHandle opaque, unsigned flags) {
  return call_unsafe_for_capture([&] {
    Handle handle{};
    std::memcpy(&handle, opaque.bytes.data(), sizeof handle);
    if (flags != cuda::ipc_lazy_enable_peer_access) return invalid_value;
    if (handle.owner == getpid()) return invalid_context;
    if (handle.device != device_of(current())) return peer_access_unsupported;
    const auto opened = std::ranges::find_if(machine.allocations, [&](const auto& entry) {
      return entry.second.handle.owner == handle.owner && entry.second.handle.serial == handle.serial;
    });
    if (opened != machine.allocations.end()) {
      *pointer = opened->first;
    } else {
      const std::string path =
          "/proc/" + std::to_string(handle.owner) + "/fd/" + std::to_string(handle.descriptor);
      const int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);
      if (descriptor < 0) return invalid_handle;
      flock(descriptor, LOCK_SH);
      *pointer = map(descriptor, handle);
    }
    ++machine.allocations.at(*pointer).openings;
    ++cuda_double.imports_open;
    return ok;
  });
}

Result cuIpcCloseMemHandle(Pointer pointer) {
  return call_unsafe_for_capture([&] {
    const auto found = machine.allocations.find(pointer);
    if (found == machine.allocations.end() || found->second.openings == 0) return invalid_value;
    if (--found->second.openings == 0) unmap(pointer);
    --cuda_double.imports_open;
    return ok;
  });
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

#define SLUICE_CHECK_SIGNATURE(name, symbol, parameters) \
  static_assert(std::is_same_v<decltype(&(symbol)), decltype(cuda::Driver::name)>);
SLUICE_CUDA_CALLS(SLUICE_CHECK_SIGNATURE)
