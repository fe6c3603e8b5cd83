// Between the C API's values and the C++ API's, and from exceptions to error codes.
#pragma once

#include <algorithm>
#include <exception>
#include <initializer_list>
#include <memory>
#include <new>
#include <type_traits>

#include "sluice/endpoint.hpp"
#include "sluice/sluice.h"

// NOLINTBEGIN(readability-identifier-naming): C's names
struct sluice_endpoint : sluice::Endpoint {
  using Endpoint::Endpoint;
};

struct sluice_request : sluice::Request {};

struct sluice_memory : sluice::Memory {};
// NOLINTEND(readability-identifier-naming)

namespace sluice::capi {

// Both set what sluice_last_error returns.
sluice_error remember(Errc error) noexcept;
sluice_error remember(Errc error, const char* line) noexcept;

inline sluice_error to_c(Errc error) { return error == Errc::ok ? SLUICE_OK : remember(error); }

// The arguments of a C function that must not be null.
struct Needed {
  struct Pointer {
    Pointer(const auto* pointer) : null(pointer == nullptr) {}  // NOLINT(*-explicit-*)
    bool null;
  };

  Needed() = default;
  Needed(std::initializer_list<Pointer> pointers, const char* caller = __builtin_FUNCTION())
      : present(std::ranges::none_of(pointers, &Pointer::null)), function(caller) {}

  bool present = true;
  const char* function = "";
};

// Both throw Error.
[[noreturn]] void refuse_null_argument(const char* function);
[[noreturn]] void refuse_null_data(std::size_t count);

template <class Element>
Element* array_of(Element* first, std::size_t count) {
  if (first == nullptr && count != 0) [[unlikely]]
    refuse_null_data(count);
  return first;
}

// `call` returns an Errc, or nothing.
template <class Call>
sluice_error guard(Needed needed, const Call& call) noexcept {
  try {
    if (!needed.present) [[unlikely]]
      refuse_null_argument(needed.function);
    if constexpr (std::is_void_v<decltype(call())>) {
      call();
      return SLUICE_OK;
    } else {
      return to_c(call());
    }
  } catch (const Error& error) {
    return remember(error.code(), error.what());
  } catch (const std::exception& error) {
    return remember(Errc::system_failure, error.what());
  }
}

// Hands over the Request that `start` returns, or waits for it.
template <class Start>
sluice_error follow(Needed needed, sluice_request** request, const Start& start) noexcept {
  return guard(needed, [&] {
    if (request == nullptr) return start().wait().error;
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): guard catches it
    *request = new sluice_request{start()};  // allocated first, so nothing starts if that fails
    return Errc::ok;
  });
}

template <class Options>
const Options& or_default(const Options* options) {
  static constexpr Options defaults{};
  return options == nullptr ? defaults : *options;
}

inline Deadline deadline_of(sluice_deadline deadline) {
  return deadline == SLUICE_NEVER ? never : Deadline(std::chrono::nanoseconds(deadline));
}

inline MemoryKind kind_of(bool cuda) { return cuda ? MemoryKind::cuda : MemoryKind::host; }

template <class Void>
auto buffer_of(Void* data, std::size_t size, bool cuda) {
  using Result = std::conditional_t<std::is_const_v<Void>, ConstBuffer, Buffer>;
  return Result(array_of(data, size), size, kind_of(cuda));
}

template <class Void, class Options>
auto buffer_of(Void* data, std::size_t size, const Options& options) {
  const auto whole = buffer_of(data, size, options.cuda);
  if (!options.pieces) return whole;
  const std::span pieces(static_cast<const iovec*>(data), size);
  for (const iovec& piece : pieces) array_of(piece.iov_base, piece.iov_len);
  return decltype(whole)::from_pieces(pieces, whole.kind());
}

inline std::optional<std::uint64_t> word_if(bool present, std::uint64_t word) {
  return present ? std::optional(word) : std::nullopt;
}

inline sluice_status to_c(const Status& status) {
  return {static_cast<sluice_error>(status.error),
          status.may_have_taken_effect,
          status.immediate.has_value(),
          static_cast<sluice_peer>(status.peer),
          static_cast<std::uint64_t>(status.tag),
          status.size,
          status.immediate.value_or(0)};
}

AccessOptions from_c(const sluice_access_options* options);
Update from_c(const sluice_update& update);
std::span<const Extent> from_c(const sluice_extent* extents, std::size_t count);

}  // namespace sluice::capi
