/* The whole API, for C and for the languages that call it. Each function does what its namesake in
 * sluice.hpp does; docs/c-api.md has the rules. There are no inline functions, unions or bit fields.
 *
 * A null `options`, or one that is all zero, asks for the defaults. A function that returns sluice_error
 * leaves its outputs alone unless that is SLUICE_OK. It returns SLUICE_INVALID_ARGUMENT, and does nothing,
 * for a null handle or output, unless that is optional, and for null data that has a length.
 */
#ifndef SLUICE_SLUICE_H
#define SLUICE_SLUICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Errors */

typedef enum sluice_error {
  SLUICE_OK,
  SLUICE_TRUNCATED,
  SLUICE_CANCELLED,
  SLUICE_TIMED_OUT,
  SLUICE_WOULD_BLOCK,
  SLUICE_ABANDONED_BY_PEER,
  SLUICE_PEER_CLOSED,
  SLUICE_PEER_DIED,
  SLUICE_PEER_UNREACHABLE,
  SLUICE_PEER_REFUSED,
  SLUICE_UNKNOWN_PEER,
  SLUICE_TOO_MANY_UNEXPECTED,
  SLUICE_PROTOCOL_VIOLATION,
  SLUICE_DAEMON_LOST,
  SLUICE_ENDPOINT_CLOSED,
  SLUICE_NAME_NOT_FOUND,
  SLUICE_NAME_IN_USE,
  SLUICE_WRONG_TOKEN,
  SLUICE_LIMIT_EXCEEDED,
  SLUICE_INVALID_ARGUMENT,
  SLUICE_SYSTEM_FAILURE,
  SLUICE_WRONG_KEY,
  SLUICE_ACCESS_DENIED,
  SLUICE_OUT_OF_RANGE,
  SLUICE_MISALIGNED,
  SLUICE_REGION_CLOSED,
  SLUICE_KEY_IN_USE,
  SLUICE_KEY_MISMATCH,
  SLUICE_DEVICE_FAILURE
} sluice_error;

const char* sluice_describe(sluice_error error);
/* The cause and remedy of the last error that a function returned to this thread, in one line. */
const char* sluice_last_error(void);

/* Values */

typedef uint64_t sluice_peer;
typedef uint64_t sluice_ticket;
typedef int64_t sluice_deadline; /* nanoseconds on CLOCK_MONOTONIC */

enum { SLUICE_ANY_PEER = 0, SLUICE_NEVER = 0, SLUICE_DEFAULT_PORT = 7733, SLUICE_TRY_LIMIT = 4096 };
enum { SLUICE_ADDRESS_SIZE = 40, SLUICE_ADDRESS_TEXT_SIZE = 128 };

sluice_deadline sluice_after(int64_t nanoseconds);

typedef struct sluice_address {
  uint8_t bytes[SLUICE_ADDRESS_SIZE];
} sluice_address;

sluice_error sluice_address_parse(const char* text, sluice_address* address);
sluice_error sluice_address_format(const sluice_address* address, char text[SLUICE_ADDRESS_TEXT_SIZE]);

typedef struct sluice_status {
  sluice_error error;
  bool may_have_taken_effect;
  bool has_immediate;
  sluice_peer peer;
  uint64_t tag;
  size_t size;
  uint64_t immediate;
} sluice_status;

typedef enum sluice_kind {
  SLUICE_KIND_SEND,
  SLUICE_KIND_RECEIVE,
  SLUICE_KIND_DEPARTURE,
  SLUICE_KIND_PUT,
  SLUICE_KIND_GET,
  SLUICE_KIND_ATOMIC,
  SLUICE_KIND_FLUSH,
  SLUICE_KIND_NOTICE
} sluice_kind;

typedef struct sluice_completion {
  sluice_kind kind;
  uint64_t context;
  sluice_status status;
} sluice_completion;

/* Endpoints */

typedef struct sluice_endpoint sluice_endpoint;

typedef struct sluice_options {
  const char* socket;
  const char* rails; /* separated by spaces */
  uint16_t port;
  int32_t same_host;  /* above 0 is on, and below 0 is off */
  int64_t timeout_ms; /* below 0 is for ever */
  size_t unexpected_bytes;
  size_t unexpected_messages;
  const char* key_file;
} sluice_options;

sluice_error sluice_open(const sluice_options* options, sluice_endpoint** endpoint);
/* Frees the endpoint whatever it returns. Free its requests, regions and windows first. */
sluice_error sluice_close(sluice_endpoint* endpoint);

sluice_error sluice_own_address(const sluice_endpoint* endpoint, sluice_address* address);
sluice_error sluice_self(const sluice_endpoint* endpoint, sluice_peer* peer);
sluice_error sluice_connect(sluice_endpoint* endpoint, const sluice_address* address, sluice_peer* peer);
sluice_error sluice_disconnect(sluice_endpoint* endpoint, sluice_peer peer);
/* `token` may be null. */
sluice_error sluice_publish(sluice_endpoint* endpoint, const char* name, const char* token);
sluice_error sluice_unpublish(sluice_endpoint* endpoint, const char* name);
sluice_error sluice_resolve(sluice_endpoint* endpoint, const char* where, const char* token,
                            sluice_peer* peer);

/* Requests. A function that makes one fails only if it cannot: how the operation ended is in the status. */

typedef struct sluice_request sluice_request;

/* Waits, frees the request, and returns the status's error. `status` may be null; it is always filled in. */
sluice_error sluice_finish(sluice_request* request, sluice_status* status);
/* These two are false while the operation is under way, and leave the request to be freed. */
bool sluice_request_wait_until(sluice_request* request, sluice_deadline limit, sluice_status* status);
bool sluice_request_test(sluice_request* request, sluice_status* status);
void sluice_request_cancel(sluice_request* request);
/* Abandons an operation that is under way. */
void sluice_request_free(sluice_request* request);

/* Messages. Where `request` is null, the call waits, and returns how the operation ended. */

typedef struct sluice_send_options {
  bool pieces; /* `data` is an array of `size` struct iovec */
  bool cuda;   /* the bytes are in CUDA device memory */
  bool synchronous;
  bool delivered;
  bool has_immediate;
  uint8_t lane;
  uint64_t immediate;
  sluice_deadline deadline;
} sluice_send_options;

typedef struct sluice_receive_options {
  bool pieces;
  bool cuda;
  uint8_t lane;
  uint64_t ignore; /* the bits of the tag that need not agree */
  sluice_deadline deadline;
} sluice_receive_options;

typedef struct sluice_message {
  uint64_t id;
  sluice_status status;
} sluice_message;

sluice_error sluice_send(sluice_endpoint* endpoint, sluice_peer peer, uint64_t tag, const void* data,
                         size_t size, const sluice_send_options* options, sluice_request** request);
sluice_error sluice_try_send(sluice_endpoint* endpoint, sluice_peer peer, uint64_t tag, const void* data,
                             size_t size, const sluice_send_options* options);
sluice_error sluice_receive(sluice_endpoint* endpoint, sluice_peer source, uint64_t tag, void* data,
                            size_t size, const sluice_receive_options* options, sluice_request** request);

/* Both return SLUICE_WOULD_BLOCK when no message matches. */
sluice_error sluice_probe(sluice_endpoint* endpoint, sluice_peer source, uint64_t tag,
                          const sluice_receive_options* options, sluice_status* status);
sluice_error sluice_claim(sluice_endpoint* endpoint, sluice_peer source, uint64_t tag,
                          const sluice_receive_options* options, sluice_message* message);
sluice_error sluice_receive_claimed(sluice_endpoint* endpoint, const sluice_message* message, void* data,
                                    size_t size, const sluice_receive_options* options,
                                    sluice_request** request);
sluice_error sluice_discard(sluice_endpoint* endpoint, const sluice_message* message);

/* For event loops: each of these ends in one completion. `ticket` may be null. */

sluice_error sluice_post_send(sluice_endpoint* endpoint, uint64_t context, sluice_peer peer, uint64_t tag,
                              const void* data, size_t size, const sluice_send_options* options,
                              sluice_ticket* ticket);
sluice_error sluice_post_receive(sluice_endpoint* endpoint, uint64_t context, sluice_peer source,
                                 uint64_t tag, void* data, size_t size, const sluice_receive_options* options,
                                 sluice_ticket* ticket);
sluice_error sluice_post_receive_claimed(sluice_endpoint* endpoint, uint64_t context,
                                         const sluice_message* message, void* data, size_t size,
                                         const sluice_receive_options* options, sluice_ticket* ticket);
sluice_error sluice_cancel(sluice_endpoint* endpoint, sluice_ticket ticket);

/* Both store up to `room` completions, and their number in `count`. */
sluice_error sluice_poll(sluice_endpoint* endpoint, sluice_completion* completions, size_t room,
                         size_t* count);
sluice_error sluice_wait(sluice_endpoint* endpoint, sluice_completion* completions, size_t room,
                         sluice_deadline limit, size_t* count);
sluice_error sluice_descriptor(const sluice_endpoint* endpoint, int* descriptor);
sluice_error sluice_arm(sluice_endpoint* endpoint, bool* may_sleep);

/* Memory */

typedef struct sluice_memory sluice_memory;

sluice_error sluice_allocate(sluice_endpoint* endpoint, size_t size, sluice_memory** memory);
void* sluice_memory_data(const sluice_memory* memory);
size_t sluice_memory_size(const sluice_memory* memory);
void sluice_memory_free(sluice_memory* memory);

sluice_error sluice_check_memory(const void* data, size_t size, bool cuda);
sluice_error sluice_copy_memory(void* to, bool to_cuda, const void* from, bool from_cuda, size_t size);

/* Regions */

typedef struct sluice_region sluice_region;

enum { SLUICE_RIGHT_READ = 1, SLUICE_RIGHT_WRITE = 2, SLUICE_RIGHT_ATOMIC = 4 };

typedef struct sluice_region_options {
  uint8_t denied; /* the rights that peers do not get */
  bool cuda;
  bool has_key;
  bool tallied; /* for sluice_region_tally */
  uint64_t key;
  uint64_t base;
  bool remappable; /* its pages may be unmapped or replaced while it is open */
} sluice_region_options;

sluice_error sluice_expose(sluice_endpoint* endpoint, void* data, size_t size,
                           const sluice_region_options* options, sluice_region** region);
uint64_t sluice_region_key(const sluice_region* region);
void sluice_region_tally(const sluice_region* region, uint64_t* reads, uint64_t* writes);
void sluice_region_close(sluice_region* region);

/* One-sided operations */

typedef struct sluice_stride {
  uint64_t block;
  uint64_t step;
} sluice_stride;

typedef struct sluice_extent {
  uint64_t offset;
  uint64_t size;
} sluice_extent;

typedef struct sluice_target {
  sluice_peer peer;
  uint64_t key;
  uint64_t offset;
  sluice_stride stride;
  const sluice_extent* extents;
  size_t extent_count;
} sluice_target;

typedef struct sluice_notice {
  uint64_t tag;
  uint8_t lane;
  bool has_immediate;
  uint64_t immediate;
  bool as_completion; /* it needs no receive: the target polls it, as SLUICE_KIND_NOTICE */
} sluice_notice;

typedef struct sluice_access_options {
  bool pieces;
  bool cuda;
  bool local;
  bool fence;
  bool more;
  const sluice_notice* notice;
  sluice_stride local_stride;
  sluice_deadline deadline;
} sluice_access_options;

typedef enum sluice_op {
  SLUICE_OP_READ,
  SLUICE_OP_SWAP,
  SLUICE_OP_ADD,
  SLUICE_OP_MULTIPLY,
  SLUICE_OP_MIN,
  SLUICE_OP_MAX,
  SLUICE_OP_LOGICAL_AND,
  SLUICE_OP_LOGICAL_OR,
  SLUICE_OP_LOGICAL_XOR,
  SLUICE_OP_BIT_AND,
  SLUICE_OP_BIT_OR,
  SLUICE_OP_BIT_XOR,
  SLUICE_OP_MASKED_SWAP,
  SLUICE_OP_COMPARE_SWAP,
  SLUICE_OP_SWAP_IF_UNEQUAL,
  SLUICE_OP_SWAP_IF_LESS,
  SLUICE_OP_SWAP_IF_LESS_OR_EQUAL,
  SLUICE_OP_SWAP_IF_GREATER,
  SLUICE_OP_SWAP_IF_GREATER_OR_EQUAL
} sluice_op;

typedef enum sluice_number {
  SLUICE_I8,
  SLUICE_U8,
  SLUICE_I16,
  SLUICE_U16,
  SLUICE_I32,
  SLUICE_U32,
  SLUICE_I64,
  SLUICE_U64,
  SLUICE_F32,
  SLUICE_F64,
  SLUICE_LONG_DOUBLE
} sluice_number;

/* The first is 0, and the second false, for what does not exist. */
size_t sluice_size_of(sluice_number type);
bool sluice_supported(sluice_op op, sluice_number type);

/* Each array has `count` elements, or is null. One word's atomic is an update with a count of 1. */
typedef struct sluice_update {
  sluice_op op;
  sluice_number type;
  size_t count;
  const void* operand;
  const void* compare;
  void* result;
} sluice_update;

sluice_error sluice_put(sluice_endpoint* endpoint, const sluice_target* target, const void* data, size_t size,
                        const sluice_access_options* options, sluice_request** request);
sluice_error sluice_get(sluice_endpoint* endpoint, const sluice_target* target, void* data, size_t size,
                        const sluice_access_options* options, sluice_request** request);
sluice_error sluice_accumulate(sluice_endpoint* endpoint, const sluice_target* target,
                               const sluice_update* update, const sluice_access_options* options,
                               sluice_request** request);
sluice_error sluice_flush(sluice_endpoint* endpoint, sluice_peer peer, sluice_deadline deadline,
                          sluice_request** request);
sluice_error sluice_fence(sluice_endpoint* endpoint, sluice_peer peer);

sluice_error sluice_post_put(sluice_endpoint* endpoint, uint64_t context, const sluice_target* target,
                             const void* data, size_t size, const sluice_access_options* options);
sluice_error sluice_post_get(sluice_endpoint* endpoint, uint64_t context, const sluice_target* target,
                             void* data, size_t size, const sluice_access_options* options);
sluice_error sluice_post_accumulate(sluice_endpoint* endpoint, uint64_t context, const sluice_target* target,
                                    const sluice_update* update, const sluice_access_options* options);
sluice_error sluice_post_flush(sluice_endpoint* endpoint, uint64_t context, sluice_peer peer,
                               sluice_deadline deadline);

sluice_error sluice_try_put(sluice_endpoint* endpoint, const sluice_target* target, const void* data,
                            size_t size, const sluice_access_options* options);
sluice_error sluice_try_accumulate(sluice_endpoint* endpoint, const sluice_target* target,
                                   const sluice_update* update, const sluice_access_options* options);

/* Windows. `status` may be null. It is always filled in, and after a failure names the member at fault. */

typedef struct sluice_window sluice_window;

enum { SLUICE_WINDOW_LANE = 255, SLUICE_MOST_MEMBERS = 65536 };

typedef struct sluice_window_options {
  uint64_t id;
  sluice_deadline deadline;
  bool cuda; /* for sluice_window_open */
} sluice_window_options;

typedef struct sluice_place {
  uint32_t rank;
  bool has_attachment;
  uint64_t offset;
  uint64_t attachment;
  sluice_stride stride;
  const sluice_extent* extents;
  size_t extent_count;
} sluice_place;

sluice_error sluice_window_open(sluice_endpoint* endpoint, const sluice_peer* group, size_t members,
                                void* data, size_t size, const sluice_window_options* options,
                                sluice_window** window);
sluice_error sluice_window_allocate(sluice_endpoint* endpoint, const sluice_peer* group, size_t members,
                                    size_t size, const sluice_window_options* options,
                                    sluice_window** window);
/* A window that has been closed must still be freed. */
sluice_error sluice_window_close(sluice_window* window, sluice_status* status);
void sluice_window_free(sluice_window* window);

sluice_error sluice_window_rank(const sluice_window* window, uint32_t* rank, uint32_t* members);
sluice_error sluice_window_memory(const sluice_window* window, void** data, size_t* size);
sluice_error sluice_window_size_at(const sluice_window* window, uint32_t rank, uint64_t* size);
sluice_error sluice_window_attach(sluice_window* window, void* data, size_t size, bool cuda,
                                  uint64_t* attachment);
sluice_error sluice_window_detach(sluice_window* window, uint64_t attachment);

sluice_error sluice_window_put(sluice_window* window, const sluice_place* place, const void* data,
                               size_t size, const sluice_access_options* options);
sluice_error sluice_window_get(sluice_window* window, const sluice_place* place, void* data, size_t size,
                               const sluice_access_options* options);
sluice_error sluice_window_accumulate(sluice_window* window, const sluice_place* place,
                                      const sluice_update* update, const sluice_access_options* options);

sluice_error sluice_window_flush(sluice_window* window, uint32_t target, sluice_status* status);
sluice_error sluice_window_flush_all(sluice_window* window, sluice_status* status);
sluice_error sluice_window_fence(sluice_window* window, sluice_status* status);

sluice_error sluice_window_post(sluice_window* window, const uint32_t* origins, size_t count,
                                sluice_status* status);
sluice_error sluice_window_start(sluice_window* window, const uint32_t* targets, size_t count,
                                 sluice_status* status);
sluice_error sluice_window_complete(sluice_window* window, sluice_status* status);
/* Returns SLUICE_WOULD_BLOCK if an origin has yet to complete at `limit`; the epoch then goes on. */
sluice_error sluice_window_wait(sluice_window* window, sluice_deadline limit, sluice_status* status);

sluice_error sluice_window_lock(sluice_window* window, uint32_t target, bool exclusive,
                                sluice_deadline deadline, sluice_status* status);
sluice_error sluice_window_unlock(sluice_window* window, uint32_t target, sluice_status* status);
sluice_error sluice_window_lock_all(sluice_window* window, sluice_deadline deadline, sluice_status* status);
sluice_error sluice_window_unlock_all(sluice_window* window, sluice_status* status);

/* What an endpoint has done */

typedef struct sluice_traffic {
  uint64_t messages_sent;
  uint64_t bytes_sent;
  uint64_t messages_received;
  uint64_t bytes_received;
  uint64_t accesses;
} sluice_traffic;

typedef struct sluice_statistics {
  sluice_traffic self;
  sluice_traffic same_host;
  sluice_traffic engine;
  bool attached;
  uint64_t frames_sent;
  uint64_t frames_received;
  uint64_t frames_retransmitted;
  size_t peers;
  size_t unexpected_messages;
  size_t unexpected_bytes;
} sluice_statistics;

sluice_error sluice_get_statistics(const sluice_endpoint* endpoint, sluice_statistics* statistics);
/* Returns SLUICE_TRUNCATED if the name and its terminator need more than `room` bytes. */
sluice_error sluice_carrier(const sluice_endpoint* endpoint, sluice_peer peer, char* name, size_t room);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
