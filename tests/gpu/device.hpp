// An application's use of CUDA: on the double, or with SLUICE_TEST_CUDA=real, on this machine's GPU.
#pragma once

#include <dlfcn.h>

#include <cstdlib>
#include <vector>

#include "gpu/cuda.hpp"
#include "sluice/buffer.hpp"
#include "tests/gpu/double.hpp"
#include "tests/support/files.hpp"

namespace sluice::test {

inline bool real_gpu() {
  const char* const choice = std::getenv("SLUICE_TEST_CUDA");
  return choice != nullptr && std::string_view(choice) == "real";
}

// Once the double is loaded, Sluice finds it by its soname.
template <class T>
T* cuda_symbol(const char* name) {
  static void* const library = [] {
    void* const loaded =
        dlopen(real_gpu() ? "libcuda.so.1" : built("tests/cuda/libcuda.so.1").c_str(), RTLD_NOW);
    if (loaded == nullptr) throw std::runtime_error(dlerror());
    gpu::require(reinterpret_cast<gpu::cuda::Result (*)(unsigned)>(dlsym(loaded, "cuInit"))(0),
                 "initialise CUDA");
    return loaded;
  }();
  return reinterpret_cast<T*>(dlsym(library, name));
}

// Null on a real GPU.
inline CudaDouble* cuda_double() { return cuda_symbol<CudaDouble>("cuda_double"); }

// No context is left current, so Sluice must find the right one by itself.
class DeviceMemory {
 public:
  struct Place {
    int device = 0;
    bool pooled = false;  // as from cudaMallocAsync: it has no context, and no IPC handle
  };

  explicit DeviceMemory(std::size_t size) : DeviceMemory(size, {0, false}) {}
  DeviceMemory(std::size_t size, Place place) : size_(size) {
    auto* const allocate_pooled =
        cuda_symbol<gpu::cuda::Result(gpu::cuda::Pointer*, std::size_t, gpu::cuda::Stream)>(
            "cuMemAllocAsync");
    gpu::require(gpu::driver().retain_primary_context(&context_, place.device), "retain a context");
    const Current current(context_);
    gpu::require(gpu::driver().create_stream(&stream_, gpu::cuda::stream_non_blocking), "create a stream");
    gpu::require(
        place.pooled ? allocate_pooled(&pointer_, size, stream_) : gpu::driver().allocate(&pointer_, size),
        "allocate");
    write(std::vector<std::byte>(size));
  }
  explicit DeviceMemory(const std::vector<std::byte>& bytes, Place place = {0, false})
      : DeviceMemory(bytes.size(), place) {
    write(bytes);
  }
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  ~DeviceMemory() {
    const Current current(context_);
    gpu::driver().free(pointer_);
  }

  [[nodiscard]] std::byte* address() const { return gpu::address_of(pointer_); }
  [[nodiscard]] Buffer buffer() const { return part(0, size_); }
  [[nodiscard]] Buffer part(std::size_t offset, std::size_t size) const {
    return {address() + offset, size, MemoryKind::cuda};
  }

  // These have a stream of their own, so they do not wait for Sluice's copies.
  void write(const std::vector<std::byte>& bytes) const {
    copy(pointer_, gpu::pointer_of(bytes.data()), bytes.size());
  }
  [[nodiscard]] std::vector<std::byte> read() const {
    std::vector<std::byte> bytes(size_);
    copy(gpu::pointer_of(bytes.data()), pointer_, size_);
    return bytes;
  }

 private:
  struct Current {
    explicit Current(gpu::cuda::Context made) : context(made) { gpu::driver().push_context(context); }
    ~Current() { gpu::driver().pop_context(&context); }

    gpu::cuda::Context context;
  };

  void copy(gpu::cuda::Pointer to, gpu::cuda::Pointer from, std::size_t size) const {
    const Current current(context_);
    gpu::require(gpu::driver().copy_async(to, from, size, stream_), "copy");
    gpu::require(gpu::driver().synchronize_stream(stream_), "wait for a copy");
  }

  std::size_t size_;
  gpu::cuda::Context context_ = nullptr;
  gpu::cuda::Stream stream_ = nullptr;
  gpu::cuda::Pointer pointer_ = 0;
};

}  // namespace sluice::test
