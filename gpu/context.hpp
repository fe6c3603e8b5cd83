// The CUDA context that owns some memory, and copies within it. Any thread, whatever context is current.
#pragma once

#include <array>
#include <mutex>
#include <vector>

#include "gpu/cuda.hpp"
#include "sluice/buffer.hpp"

namespace sluice::gpu {

// One lasts as long as the process, since nothing says when the application may destroy the real context, or
// the driver shut down. After a primary context is reset, calls throw Error, as they do for any failure. CUDA
// has no way to ask after one that cuCtxDestroy has ended, so that must wait for the endpoints that used it.
class Context {
 public:
  // Each has a stream, so that they overlap, and a small copy never waits behind fragments.
  enum class Purpose : std::uint8_t { small, sending, receiving };

  // Makes the context current, and leaves the thread as it was found.
  class Scope {
   public:
    explicit Scope(const Context& context);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    // Otherwise our calls would ruin a graph that another thread is capturing.
    cuda::CaptureMode mode_ = cuda::CaptureMode::relaxed;
  };

  // Of one run of device memory, which must lie within one allocation.
  static Context& of(const ConstBuffer& run);

  Context(cuda::Context handle, unsigned long long id);

  void copy(void* to, const void* from, std::size_t size);  // and wait

 private:
  friend class Copy;

  cuda::Event take_event();
  void return_event(cuda::Event event);

  cuda::Context handle_;
  unsigned long long id_;  // a handle is used again after a reset, and an id never
  std::array<cuda::Stream, 3> streams_{};
  std::mutex mutex_;
  std::vector<cuda::Event> spare_events_;
};

// A copy that the GPU makes by itself. Destroying it waits, so that neither end is touched afterwards.
class Copy {
 public:
  enum class State : std::uint8_t { running, done, failed };

  Copy(Context& context, Context::Purpose purpose, void* to, const void* from, std::size_t size);
  Copy(const Copy&) = delete;
  Copy& operator=(const Copy&) = delete;
  ~Copy();

  State poll();

 private:
  Context& context_;
  cuda::Event event_ = nullptr;
  State state_ = State::failed;
};

}  // namespace sluice::gpu
