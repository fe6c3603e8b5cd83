// The C API: windows.
#include "sluice/window.hpp"

#include <vector>

#include "capi/convert.hpp"

using namespace sluice;
using namespace sluice::capi;

static_assert(Lane{SLUICE_WINDOW_LANE} == window_lane && SLUICE_MOST_MEMBERS == Window::most_members);

struct sluice_window : Window {};  // NOLINT(readability-identifier-naming): C's name

namespace {

std::vector<Peer> group_of(const sluice_peer* peers, std::size_t count) {
  array_of(peers, count);
  std::vector<Peer> group(count);
  for (std::size_t rank = 0; rank < count; ++rank) group[rank] = Peer{peers[rank]};
  return group;
}

WindowOptions options_of(const sluice_window_options* options) {
  return {or_default(options).id, deadline_of(or_default(options).deadline)};
}

Place place_of(const sluice_place* place) {
  return {place->rank, place->offset,
          place->has_attachment ? std::optional(Key{place->attachment}) : std::nullopt,
          Stride{place->stride.block, place->stride.step}, from_c(place->extents, place->extent_count)};
}

template <class Call>
sluice_error synchronise(Needed needed, sluice_status* status, const Call& call) {
  Status ended;
  const sluice_error error = guard(needed, [&] { return (ended = call()).error; });
  ended.error = static_cast<Errc>(error);
  if (status != nullptr) *status = to_c(ended);
  return error;
}

}  // namespace

sluice_error sluice_window_open(sluice_endpoint* endpoint, const sluice_peer* group, size_t members,
                                void* data, size_t size, const sluice_window_options* options,
                                sluice_window** window) {
  return guard({endpoint, window}, [&] {
    *window = new sluice_window{Window(*endpoint, group_of(group, members),
                                       buffer_of(data, size, or_default(options).cuda), options_of(options))};
  });
}

sluice_error sluice_window_allocate(sluice_endpoint* endpoint, const sluice_peer* group, size_t members,
                                    size_t size, const sluice_window_options* options,
                                    sluice_window** window) {
  return guard({endpoint, window}, [&] {
    *window =
        new sluice_window{Window::allocate(*endpoint, group_of(group, members), size, options_of(options))};
  });
}

sluice_error sluice_window_close(sluice_window* window, sluice_status* status) {
  return synchronise({window}, status, [&] { return window->close(); });
}

void sluice_window_free(sluice_window* window) { delete window; }

sluice_error sluice_window_rank(const sluice_window* window, uint32_t* rank, uint32_t* members) {
  return guard({window, rank, members}, [&] {
    *rank = window->rank();
    *members = window->members();
  });
}

sluice_error sluice_window_memory(const sluice_window* window, void** data, size_t* size) {
  return guard({window, data, size}, [&] {
    *data = window->memory().data();
    *size = window->memory().size();
  });
}

sluice_error sluice_window_size_at(const sluice_window* window, uint32_t rank, uint64_t* size) {
  return guard({window, size}, [&] { *size = window->size_at(rank); });
}

sluice_error sluice_window_attach(sluice_window* window, void* data, size_t size, bool cuda,
                                  uint64_t* attachment) {
  return guard({window, attachment}, [&] {
    *attachment = static_cast<std::uint64_t>(window->attach(buffer_of(data, size, cuda)));
  });
}

sluice_error sluice_window_detach(sluice_window* window, uint64_t attachment) {
  return guard({window}, [&] { window->detach(Key{attachment}); });
}

sluice_error sluice_window_put(sluice_window* window, const sluice_place* place, const void* data,
                               size_t size, const sluice_access_options* options) {
  return guard({window, place}, [&] {
    window->put(place_of(place), buffer_of(data, size, or_default(options)), from_c(options));
  });
}

sluice_error sluice_window_get(sluice_window* window, const sluice_place* place, void* data, size_t size,
                               const sluice_access_options* options) {
  return guard({window, place}, [&] {
    window->get(place_of(place), buffer_of(data, size, or_default(options)), from_c(options));
  });
}

sluice_error sluice_window_accumulate(sluice_window* window, const sluice_place* place,
                                      const sluice_update* update, const sluice_access_options* options) {
  return guard({window, place, update},
               [&] { window->accumulate(place_of(place), from_c(*update), from_c(options)); });
}

sluice_error sluice_window_flush(sluice_window* window, uint32_t target, sluice_status* status) {
  return synchronise({window}, status, [&] { return window->flush(target); });
}

sluice_error sluice_window_flush_all(sluice_window* window, sluice_status* status) {
  return synchronise({window}, status, [&] { return window->flush_all(); });
}

sluice_error sluice_window_fence(sluice_window* window, sluice_status* status) {
  return synchronise({window}, status, [&] { return window->fence(); });
}

sluice_error sluice_window_post(sluice_window* window, const uint32_t* origins, size_t count,
                                sluice_status* status) {
  return synchronise({window}, status, [&] { return window->post({array_of(origins, count), count}); });
}

sluice_error sluice_window_start(sluice_window* window, const uint32_t* targets, size_t count,
                                 sluice_status* status) {
  return synchronise({window}, status, [&] { return window->start({array_of(targets, count), count}); });
}

sluice_error sluice_window_complete(sluice_window* window, sluice_status* status) {
  return synchronise({window}, status, [&] { return window->complete(); });
}

sluice_error sluice_window_wait(sluice_window* window, sluice_deadline limit, sluice_status* status) {
  return synchronise({window}, status, [&] {
    return window->wait_until(deadline_of(limit)).value_or(Status{.error = Errc::would_block});
  });
}

sluice_error sluice_window_lock(sluice_window* window, uint32_t target, bool exclusive,
                                sluice_deadline deadline, sluice_status* status) {
  return synchronise({window}, status, [&] {
    return window->lock(target, exclusive ? LockMode::exclusive : LockMode::shared, deadline_of(deadline));
  });
}

sluice_error sluice_window_unlock(sluice_window* window, uint32_t target, sluice_status* status) {
  return synchronise({window}, status, [&] { return window->unlock(target); });
}

sluice_error sluice_window_lock_all(sluice_window* window, sluice_deadline deadline, sluice_status* status) {
  return synchronise({window}, status, [&] { return window->lock_all(deadline_of(deadline)); });
}

sluice_error sluice_window_unlock_all(sluice_window* window, sluice_status* status) {
  return synchronise({window}, status, [&] { return window->unlock_all(); });
}
