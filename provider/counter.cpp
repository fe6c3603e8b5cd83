#include "provider/counter.hpp"

namespace sluice::provider {
namespace {

constexpr fi_ops counter_base_ops =
    base_ops(call<Counter, close_object<Counter>>, call<Counter, &Counter::control>);
constexpr fi_ops_cntr counter_ops{
    .size = sizeof(fi_ops_cntr),
    .read = call<Counter, &Counter::read>,
    .readerr = call<Counter, &Counter::read_errors>,
    .add = call<Counter, &Counter::add>,
    .set = call<Counter, &Counter::set>,
    .wait = call<Counter, &Counter::wait>,
    .adderr = call<Counter, &Counter::add_errors>,
    .seterr = call<Counter, &Counter::set_errors>,
};

}  // namespace

int Counter::open(Domain& domain, fi_cntr_attr* attributes, fid_cntr** handle, void* context) {
  const fi_cntr_attr wanted = attributes != nullptr ? *attributes : fi_cntr_attr{};
  if (wanted.flags != 0) return -FI_EBADFLAGS;
  if (wanted.events != FI_CNTR_EVENTS_COMP || !supported(wanted.wait_obj)) return -FI_ENOSYS;
  return open_object<Counter>(handle, domain, wanted, context);
}

Counter::Counter(Domain& domain, const fi_cntr_attr& attributes, void* context)
    : DomainObject(domain, FI_CLASS_CNTR, counter_base_ops, context),
      Waitable(lock(), users(), attributes.wait_obj) {
  ops = table(counter_ops);
}

std::uint64_t Counter::read() {
  progress();
  changed_ = false;
  return successes_;
}

std::uint64_t Counter::read_errors() {
  read();
  return errors_;
}

int Counter::set(std::uint64_t count) {
  successes_ = count;
  changed_ = true;
  wake();
  return 0;
}

int Counter::set_errors(std::uint64_t count) {
  errors_ = count;
  return set(successes_);
}

int Counter::wait(std::uint64_t threshold, int timeout) {
  const std::uint64_t known_errors = errors_;
  if (!wait_until([&] { return successes_ >= threshold || errors_ != known_errors; }, timeout)) {
    return -FI_ETIMEDOUT;
  }
  return successes_ >= threshold ? 0 : -FI_EAVAIL;
}

}  // namespace sluice::provider
