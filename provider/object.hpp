// How a C++ class stands behind a libfabric handle. Every call from C enters through this file, which
// takes the object's lock and turns exceptions into error numbers.
#pragma once

#include <atomic>
#include <cstddef>

#include <mutex>
#include <thread>
#include <type_traits>

#include "provider/provider.hpp"

namespace sluice::provider {

// A mutex that is a single predictable branch when the application has promised to serialise its calls.
class Lock {
 public:
  explicit Lock(bool needed) : needed_(needed) {}

  void lock() {
    if (needed_) [[unlikely]]
      acquire();
  }
  void unlock() {
    if (needed_) [[unlikely]]
      mutex_.unlock();
  }

 private:
  [[gnu::noinline]] void acquire() {
    // A thread that polls would otherwise retake the mutex before any sleeper had woken to claim it.
    if (waiters_.load(std::memory_order_relaxed) != 0) std::this_thread::yield();
    if (mutex_.try_lock()) return;
    waiters_.fetch_add(1, std::memory_order_relaxed);
    mutex_.lock();
    waiters_.fetch_sub(1, std::memory_order_relaxed);
  }

  const bool needed_;
  std::atomic<unsigned> waiters_{0};
  std::mutex mutex_;
};

// Lets go of a held lock for a while.
class Unlocked {
 public:
  explicit Unlocked(Lock& lock) : lock_(lock) { lock_.unlock(); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { lock_.lock(); }

 private:
  Lock& lock_;
};

// What keeps an object from closing: the number of others that were opened from it or bound to it.
class Users {
 public:
  class Hold {
   public:
    explicit Hold(Users& users) : users_(users) { ++users_.count_; }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() { --users_.count_; }

   private:
    Users& users_;
  };

  [[nodiscard]] bool any() const { return count_ != 0; }

 private:
  std::atomic<std::size_t> count_{0};
};

// The base of the class that stands behind a Handle, such as fid_cq.
template <class Handle>
class Object : public Handle {
 public:
  using HandleType = Handle;

  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;

  [[nodiscard]] Lock& lock() const { return lock_; }
  [[nodiscard]] Users& users() { return users_; }

 protected:
  Object(std::size_t kind, const fi_ops& base_ops, void* context, Lock& lock) : Handle{}, lock_(lock) {
    this->fid = {kind, context, table(base_ops)};
  }
  ~Object() = default;

  // libfabric's handles point to tables that it never writes, but does not declare constant.
  template <class Table>
  static Table* table(const Table& constant) {
    return const_cast<Table*>(&constant);  // NOLINT(*-const-cast)
  }

 private:
  Lock& lock_;
  Users users_;
};

// Takes a handle or its `fid`, which is the first member of every handle.
template <class Self, class Handle>
Self& object_of(Handle* handle) {
  return static_cast<Self&>(*reinterpret_cast<typename Self::HandleType*>(handle));
}

template <class Result, class... Args>
using Function = Result (*)(Args...);

// Converts to whatever type of function a table wants, and calls Body with the object and the arguments.
template <class Self, auto Body>
struct Call {
  template <class Result, class Handle, class... Args>
  static Result enter(Handle* handle, Args... args) {
    try {
      Self& self = object_of<Self>(handle);
      const std::lock_guard guard(self.lock());
      if constexpr (std::is_member_function_pointer_v<decltype(Body)>) {
        return (self.*Body)(args...);
      } else {
        return Body(self, args...);  // not by std::invoke, which would stand in the way of inlining
      }
    } catch (const std::exception& failure) {
      const int error = report(failure);
      if constexpr (std::is_signed_v<Result>) return error;
      return {};
    }
  }

  template <class Result, class Handle, class... Args>
  constexpr operator Function<Result, Handle*, Args...>() const {  // NOLINT(*-explicit-*)
    return enter<Result, Handle, Args...>;
  }
};
template <class Self, auto Body>
inline constexpr Call<Self, Body> call{};

// Converts likewise, to a function that the provider does not have.
struct Unsupported {
  template <class Result, class... Args>
  constexpr operator Function<Result, Args...>() const {  // NOLINT(*-explicit-*)
    return [](Args...) -> Result { return -FI_ENOSYS; };
  }
};
inline constexpr Unsupported unsupported{};

// Hands a new object to the application, which owns it until fi_close.
template <class Self, class... Args>
int open_object(typename Self::HandleType** handle, Args&&... args) {
  *handle = new Self(std::forward<Args>(args)...);
  return 0;
}

// For an object whose lock is not its own.
template <class Self>
int close_object(Self& self) {
  if (self.users().any()) return -FI_EBUSY;
  delete &self;
  return 0;
}

// For an object that takes its lock with it. Nobody may call an object that is being closed.
template <class Self>
int close_with_lock(fid* handle) {
  return close_object(object_of<Self>(handle));
}

constexpr fi_ops base_ops(decltype(fi_ops::close) close, decltype(fi_ops::control) control = unsupported,
                          decltype(fi_ops::bind) bind = unsupported) {
  return {sizeof(fi_ops), close, bind, control, unsupported, nullptr, unsupported};
}

}  // namespace sluice::provider
