// The C API: regions and one-sided operations.
#include <cstring>

#include "capi/convert.hpp"

using namespace sluice;
using namespace sluice::capi;

static_assert(SLUICE_OP_SWAP_IF_GREATER_OR_EQUAL == static_cast<int>(Op::swap_if_greater_or_equal) &&
              SLUICE_LONG_DOUBLE == static_cast<int>(Number::long_double));

struct sluice_region {  // NOLINT(readability-identifier-naming): C's name
  Tally tally;
  Region region;
};

namespace {

// By its bytes, since C lets an enum hold values that C++ may not load.
template <class Enum>
bool at_most(const Enum& value, Enum last) {
  unsigned number = 0;
  static_assert(sizeof value == sizeof number);
  std::memcpy(&number, &value, sizeof number);
  return number <= last;
}

bool exist(const sluice_op& op, const sluice_number& type) {
  return at_most(op, SLUICE_OP_SWAP_IF_GREATER_OR_EQUAL) && at_most(type, SLUICE_LONG_DOUBLE);
}

}  // namespace

AccessOptions capi::from_c(const sluice_access_options* options) {
  const auto& given = or_default(options);
  AccessOptions result{.local = given.local,
                       .fence = given.fence,
                       .more = given.more,
                       .local_stride{given.local_stride.block, given.local_stride.step},
                       .deadline = deadline_of(given.deadline)};
  if (const sluice_notice* notice = given.notice) {
    result.notice = Notice{Tag{notice->tag}, Lane{notice->lane},
                           word_if(notice->has_immediate, notice->immediate), notice->as_completion};
  }
  return result;
}

size_t sluice_size_of(sluice_number type) {
  return exist(SLUICE_OP_READ, type) ? size_of(static_cast<Number>(type)) : 0;
}

bool sluice_supported(sluice_op op, sluice_number type) {
  return exist(op, type) && supported(static_cast<Op>(op), static_cast<Number>(type));
}

Update capi::from_c(const sluice_update& update) {
  const bool lacks_operand = update.count != 0 && update.op != SLUICE_OP_READ && update.operand == nullptr;
  if (lacks_operand || !exist(update.op, update.type)) {
    throw Error(Errc::invalid_argument, "the update has no operand, or its op or type does not exist");
  }
  const auto type = static_cast<Number>(update.type);
  if (update.count > SIZE_MAX / size_of(type)) throw Error(Errc::invalid_argument, "the count is too large");
  const auto array = [&](auto* data) {
    return buffer_of(data, data == nullptr ? 0 : update.count * size_of(type), false);
  };
  return {static_cast<Op>(update.op), type, array(update.operand), array(update.compare),
          array(update.result)};
}

// The list is read for as long as the operation lasts, so it is not copied.
std::span<const Extent> capi::from_c(const sluice_extent* extents, std::size_t count) {
  static_assert(std::is_layout_compatible_v<sluice_extent, Extent>);
  return {reinterpret_cast<const Extent*>(array_of(extents, count)), count};
}

namespace {

Target target_of(const sluice_target* target) {
  return {Peer{target->peer}, Key{target->key}, target->offset,
          Stride{target->stride.block, target->stride.step}, from_c(target->extents, target->extent_count)};
}

auto bytes_of(auto* data, std::size_t size, const sluice_access_options* options) {
  return buffer_of(data, size, or_default(options));
}

}  // namespace

sluice_error sluice_expose(sluice_endpoint* endpoint, void* data, size_t size,
                           const sluice_region_options* options, sluice_region** region) {
  const auto& given = or_default(options);
  return guard({endpoint, region}, [&] {
    auto made = std::make_unique<sluice_region>();
    made->region =
        endpoint->expose(buffer_of(data, size, given.cuda),
                         {static_cast<Rights>(static_cast<unsigned>(Rights::all) & ~unsigned{given.denied}),
                          given.has_key ? std::optional(Key{given.key}) : std::nullopt, given.base,
                          given.tallied ? &made->tally : nullptr, given.remappable});
    *region = made.release();
  });
}

uint64_t sluice_region_key(const sluice_region* region) {
  return region == nullptr ? 0 : static_cast<std::uint64_t>(region->region.key());
}

void sluice_region_tally(const sluice_region* region, uint64_t* reads, uint64_t* writes) {
  if (reads != nullptr) *reads = region == nullptr ? 0 : region->tally.reads.load();
  if (writes != nullptr) *writes = region == nullptr ? 0 : region->tally.writes.load();
}

void sluice_region_close(sluice_region* region) { delete region; }

sluice_error sluice_put(sluice_endpoint* endpoint, const sluice_target* target, const void* data, size_t size,
                        const sluice_access_options* options, sluice_request** request) {
  return follow({endpoint, target}, request, [&] {
    return endpoint->put(target_of(target), bytes_of(data, size, options), from_c(options));
  });
}

sluice_error sluice_get(sluice_endpoint* endpoint, const sluice_target* target, void* data, size_t size,
                        const sluice_access_options* options, sluice_request** request) {
  return follow({endpoint, target}, request, [&] {
    return endpoint->get(target_of(target), bytes_of(data, size, options), from_c(options));
  });
}

sluice_error sluice_accumulate(sluice_endpoint* endpoint, const sluice_target* target,
                               const sluice_update* update, const sluice_access_options* options,
                               sluice_request** request) {
  return follow({endpoint, target, update}, request,
                [&] { return endpoint->accumulate(target_of(target), from_c(*update), from_c(options)); });
}

sluice_error sluice_flush(sluice_endpoint* endpoint, sluice_peer peer, sluice_deadline deadline,
                          sluice_request** request) {
  return follow({endpoint}, request, [&] { return endpoint->flush(Peer{peer}, deadline_of(deadline)); });
}

sluice_error sluice_fence(sluice_endpoint* endpoint, sluice_peer peer) {
  return guard({endpoint}, [&] { endpoint->fence(Peer{peer}); });
}

sluice_error sluice_post_put(sluice_endpoint* endpoint, uint64_t context, const sluice_target* target,
                             const void* data, size_t size, const sluice_access_options* options) {
  return guard({endpoint, target}, [&] {
    endpoint->post_put(Context{context}, target_of(target), bytes_of(data, size, options), from_c(options));
  });
}

sluice_error sluice_post_get(sluice_endpoint* endpoint, uint64_t context, const sluice_target* target,
                             void* data, size_t size, const sluice_access_options* options) {
  return guard({endpoint, target}, [&] {
    endpoint->post_get(Context{context}, target_of(target), bytes_of(data, size, options), from_c(options));
  });
}

sluice_error sluice_post_accumulate(sluice_endpoint* endpoint, uint64_t context, const sluice_target* target,
                                    const sluice_update* update, const sluice_access_options* options) {
  return guard({endpoint, target, update}, [&] {
    endpoint->post_accumulate(Context{context}, target_of(target), from_c(*update), from_c(options));
  });
}

sluice_error sluice_post_flush(sluice_endpoint* endpoint, uint64_t context, sluice_peer peer,
                               sluice_deadline deadline) {
  return guard({endpoint},
               [&] { endpoint->post_flush(Context{context}, Peer{peer}, deadline_of(deadline)); });
}

sluice_error sluice_try_put(sluice_endpoint* endpoint, const sluice_target* target, const void* data,
                            size_t size, const sluice_access_options* options) {
  return guard({endpoint, target}, [&] {
    return endpoint->try_put(target_of(target), bytes_of(data, size, options), from_c(options));
  });
}

sluice_error sluice_try_accumulate(sluice_endpoint* endpoint, const sluice_target* target,
                                   const sluice_update* update, const sluice_access_options* options) {
  return guard({endpoint, target, update},
               [&] { return endpoint->try_accumulate(target_of(target), from_c(*update), from_c(options)); });
}
