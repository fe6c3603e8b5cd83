// Throwing set-up errors.
#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <utility>

#include "sluice/status.hpp"

namespace sluice {

template <class... Args>
[[noreturn]] void fail(Errc code, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(code, fmt::format(format, std::forward<Args>(args)...));
}

std::string errno_text(int number = errno);

// Throws "cannot ACTION: <errno's text>".
[[noreturn]] void fail_system(std::string_view action, int number = errno);

// A cause that another process sent, which may be any byte.
inline Errc untrusted_cause(Errc cause) {
  return cause == Errc::ok || cause > last_errc ? Errc::protocol_violation : cause;
}

}  // namespace sluice
