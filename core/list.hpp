// A circular list threaded through objects that never move. An object leaves it when destroyed.
#pragma once

namespace sluice {

class Hook {
 public:
  Hook() = default;
  Hook(const Hook&) = delete;
  Hook& operator=(const Hook&) = delete;
  Hook(Hook&&) = delete;
  Hook& operator=(Hook&&) = delete;
  ~Hook() {
    if (!alone()) close_gap();
  }

  [[nodiscard]] bool alone() const { return next_ == this; }
  [[nodiscard]] Hook* next() const { return next_; }
  [[nodiscard]] Hook* previous() const { return previous_; }

  void unlink() {
    close_gap();
    previous_ = next_ = this;
  }

  // This hook must be alone.
  void link_before(Hook& other) {
    previous_ = other.previous_;
    next_ = &other;
    previous_->next_ = other.previous_ = this;
  }

 private:
  void close_gap() {
    previous_->next_ = next_;
    next_->previous_ = previous_;
  }

  Hook* previous_ = this;
  Hook* next_ = this;
};

// T derives from Hook by way of `Role`, so that it can be on one list for each role.
template <class T, class Role = T>
class List {
 public:
  [[nodiscard]] bool empty() const { return head_.alone(); }
  [[nodiscard]] T* front() const { return item(head_.next()); }
  [[nodiscard]] T* after(const Role& member) const { return item(member.next()); }
  [[nodiscard]] T* before(const Role& member) const { return item(member.previous()); }
  void push_back(Role& member) { member.link_before(head_); }

 private:
  T* item(Hook* hook) const { return hook == &head_ ? nullptr : static_cast<T*>(static_cast<Role*>(hook)); }

  Hook head_;
};

}  // namespace sluice
