// fi_poll: which of several completion queues and counters have news. Used under the domain's lock.
#pragma once

#include <list>

#include "provider/domain.hpp"

namespace sluice::provider {

class Waitable;

class PollSet : public DomainObject<fid_poll> {
 public:
  static int open(Domain& domain, fi_poll_attr* attributes, fid_poll** handle);

  explicit PollSet(Domain& domain);

  int add(struct fid* handle, std::uint64_t flags);
  int remove(struct fid* handle, std::uint64_t flags);
  int poll(void** contexts, int count);

 private:
  struct Member {
    Member(Waitable& source, void* its_context);

    Waitable& waitable;
    void* context;
    Users::Hold hold;
  };

  std::list<Member> members_;
};

}  // namespace sluice::provider
