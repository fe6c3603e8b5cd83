#include "gpu/cuda.hpp"

#include <dlfcn.h>

#include <atomic>

#include "core/error.hpp"
#include "core/log.hpp"

namespace sluice::gpu {
namespace {

constexpr std::uint64_t failures_warned_of = 16;

template <class Function>
void find(void* library, const char* symbol, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, symbol));
  if (function == nullptr) {
    fail(Errc::device_failure, "libcuda.so.1 has no {}; install an NVIDIA driver for CUDA 12 or later",
         symbol);
  }
}

// cuInit is left to the application, which has called it if it has device memory.
cuda::Driver load() {
  void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail(Errc::device_failure,
         "a buffer is said to be CUDA memory, but the driver does not load ({}); install it, or say host "
         "memory",
         dlerror());
  }
  cuda::Driver calls;
#define SLUICE_CUDA_FIND(name, symbol, parameters) find(library, #symbol, calls.name);
  SLUICE_CUDA_CALLS(SLUICE_CUDA_FIND)
#undef SLUICE_CUDA_FIND
  return calls;
}

}  // namespace

const cuda::Driver& driver() {
  static const cuda::Driver calls = load();
  return calls;
}

void require(cuda::Result result, const char* action) {
  if (result == cuda::Result::success) return;
  const char* name = nullptr;
  driver().error_name(result, &name);
  fail(Errc::device_failure, "cannot {}: {} ({})", action, name != nullptr ? name : "CUDA error",
       static_cast<int>(result));
}

void log_failure(const Error& error) {
  static std::atomic<std::uint64_t> count{0};
  const bool early = count.fetch_add(1, std::memory_order_relaxed) < failures_warned_of;
  log::at(early ? log::Level::warn : log::Level::debug, "{}", error.what());
}

}  // namespace sluice::gpu
