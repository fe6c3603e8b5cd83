// The part of the CUDA driver API that Sluice calls, declared here so that building needs no toolkit, and
// loaded when the first device buffer is used. Any thread.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "sluice/status.hpp"

namespace sluice::gpu {
namespace cuda {

enum class Result : int { success = 0, not_initialized = 3, not_ready = 600 };

using Pointer = unsigned long long;  // in the unified address space, so of the host or of a device
using Context = struct OpaqueContext*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;

// Names a whole allocation to another process.
struct IpcHandle {
  std::array<char, 64> bytes{};

  friend bool operator==(const IpcHandle&, const IpcHandle&) = default;
};

enum class Attribute : int {
  context = 1,
  memory_type = 2,
  device_ordinal = 9,
  range_start = 11,
  range_size = 12
};
enum class CaptureMode : int { global = 0, relaxed = 2 };

inline constexpr unsigned memory_type_device = 2;
inline constexpr unsigned stream_non_blocking = 1;
inline constexpr unsigned event_disable_timing = 2;
inline constexpr unsigned host_register_portable = 1;
inline constexpr unsigned ipc_lazy_enable_peer_access = 1;

// Each entry point: its name here, its symbol, and its parameters.
#define SLUICE_CUDA_CALLS(X)                                                             \
  X(error_name, cuGetErrorName, (Result, const char**))                                  \
  X(pointer_attributes, cuPointerGetAttributes, (unsigned, Attribute*, void**, Pointer)) \
  X(device, cuDeviceGet, (int*, int))                                                    \
  X(retain_primary_context, cuDevicePrimaryCtxRetain, (Context*, int))                   \
  X(context_id, cuCtxGetId, (Context, unsigned long long*))                              \
  X(push_context, cuCtxPushCurrent_v2, (Context))                                        \
  X(pop_context, cuCtxPopCurrent_v2, (Context*))                                         \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, (CaptureMode*))            \
  X(create_stream, cuStreamCreate, (Stream*, unsigned))                                  \
  X(synchronize_stream, cuStreamSynchronize, (Stream))                                   \
  X(create_event, cuEventCreate, (Event*, unsigned))                                     \
  X(record_event, cuEventRecord, (Event, Stream))                                        \
  X(query_event, cuEventQuery, (Event))                                                  \
  X(synchronize_event, cuEventSynchronize, (Event))                                      \
  X(copy_async, cuMemcpyAsync, (Pointer, Pointer, std::size_t, Stream))                  \
  X(allocate, cuMemAlloc_v2, (Pointer*, std::size_t))                                    \
  X(free, cuMemFree_v2, (Pointer))                                                       \
  X(register_host, cuMemHostRegister_v2, (void*, std::size_t, unsigned))                 \
  X(export_memory, cuIpcGetMemHandle, (IpcHandle*, Pointer))                             \
  X(import_memory, cuIpcOpenMemHandle_v2, (Pointer*, IpcHandle, unsigned))               \
  X(close_import, cuIpcCloseMemHandle, (Pointer))

struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares
#define SLUICE_CUDA_MEMBER(name, symbol, parameters) Result(*name) parameters = nullptr;
  SLUICE_CUDA_CALLS(SLUICE_CUDA_MEMBER)
#undef SLUICE_CUDA_MEMBER
};

}  // namespace cuda

// Throws Error if libcuda is missing or too old.
const cuda::Driver& driver();

// Throws "cannot ACTION: <the result's name>", unless that is success.
void require(cuda::Result result, const char* action);

// The data path can only say Errc::device_failure, so the cause goes to the log, the first few times.
void log_failure(const Error& error);

// Whether `work` ended without throwing Error.
template <class Work>
bool attempt(Work work) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    log_failure(error);
    return false;
  }
}

inline cuda::Pointer pointer_of(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }
inline std::byte* address_of(cuda::Pointer pointer) { return reinterpret_cast<std::byte*>(pointer); }

}  // namespace sluice::gpu
