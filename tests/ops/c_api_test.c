/* The C API, from C. Each check is of what the C layer adds: its conversions, defaults and errors. */
#include <pthread.h>
#include <sluice/sluice.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

#define CHECK(condition)                                                              \
  do {                                                                                \
    if (condition) break;                                                             \
    fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, sluice_last_error()); \
    exit(1);                                                                          \
  } while (0)
#define OK(call) CHECK((call) == SLUICE_OK)
#define REFUSED(call) CHECK((call) == SLUICE_INVALID_ARGUMENT && strstr(sluice_last_error(), "null") != NULL)

static sluice_endpoint *a, *b;
static sluice_peer to_a, to_b;

static sluice_completion next_completion(sluice_endpoint* endpoint) {
  sluice_completion completion;
  size_t count = 0;
  OK(sluice_wait(endpoint, &completion, 1, SLUICE_NEVER, &count));
  CHECK(count == 1);
  return completion;
}

static void endpoints_meet(void) {
  CHECK(sluice_open(&(sluice_options){.rails = "udp:lo pigeon:lo"}, &a) == SLUICE_INVALID_ARGUMENT &&
        a == NULL);
  CHECK(strstr(sluice_last_error(), "pigeon") != NULL);
  const sluice_options options = {.rails = "udp:lo", .same_host = -1, .timeout_ms = -1};
  OK(sluice_open(&options, &a));
  OK(sluice_open(&options, &b));

  sluice_address address;
  char text[SLUICE_ADDRESS_TEXT_SIZE];
  OK(sluice_own_address(b, &address));
  OK(sluice_address_format(&address, text));
  CHECK(sluice_address_parse("nonsense", &address) == SLUICE_INVALID_ARGUMENT);
  memset(&address, 0, sizeof address);
  OK(sluice_address_parse(text, &address));
  OK(sluice_connect(a, &address, &to_b));
  CHECK(strcmp(sluice_describe(SLUICE_OK), "success") == 0);
}

static void messages_keep_their_options(void) {
  char text[16] = {0};
  struct iovec pieces[] = {{"ab", 2}, {"cde", 3}};
  sluice_request* request;
  sluice_status status;
  OK(sluice_receive(b, SLUICE_ANY_PEER, 0x10, text, 4, &(sluice_receive_options){.lane = 3, .ignore = 0xf},
                    &request));
  CHECK(!sluice_request_test(request, &status));
  CHECK(!sluice_request_wait_until(request, sluice_after(1000), &status));
  OK(sluice_send(a, to_b, 0x17, pieces, 2,
                 &(sluice_send_options){.pieces = true, .lane = 3, .has_immediate = true, .immediate = 9},
                 NULL));
  CHECK(sluice_finish(request, &status) == SLUICE_TRUNCATED);
  CHECK(status.tag == 0x17 && status.size == 5 && status.has_immediate && status.immediate == 9);
  CHECK(strcmp(text, "abcd") == 0);
  to_a = status.peer;

  CHECK(sluice_carrier(a, to_b, text, 3) == SLUICE_TRUNCATED);
  OK(sluice_carrier(a, to_b, text, 4));
  CHECK(strcmp(text, "udp") == 0);
  CHECK(sluice_receive(b, to_a, 1, text, 1, &(sluice_receive_options){.deadline = sluice_after(1000)},
                       NULL) == SLUICE_TIMED_OUT);
  OK(sluice_receive(b, to_a, 1, text, 1, NULL, &request));
  sluice_request_cancel(request);
  CHECK(sluice_request_wait_until(request, SLUICE_NEVER, &status) && status.error == SLUICE_CANCELLED);
  sluice_request_free(request);
}

static void messages_are_claimed_and_posted(void) {
  char text[4] = {0};
  sluice_message message;
  sluice_status status;
  sluice_ticket ticket;
  CHECK(sluice_claim(b, to_a, 2, NULL, &message) == SLUICE_WOULD_BLOCK);
  OK(sluice_try_send(a, to_b, 2, "x", 1, NULL));
  OK(sluice_try_send(a, to_b, 2, "y", 1, NULL));
  OK(sluice_post_send(a, 41, to_b, 2, "z", 1, &(sluice_send_options){.delivered = true}, NULL));
  sluice_completion done = next_completion(a);
  CHECK(done.kind == SLUICE_KIND_SEND && done.context == 41 && done.status.error == SLUICE_OK);

  OK(sluice_probe(b, to_a, 2, NULL, &status));
  OK(sluice_claim(b, to_a, 2, NULL, &message));
  OK(sluice_discard(b, &message));
  OK(sluice_claim(b, to_a, 2, NULL, &message));
  OK(sluice_receive_claimed(b, &message, text, 1, NULL, NULL));
  OK(sluice_claim(b, to_a, 2, NULL, &message));
  OK(sluice_post_receive_claimed(b, 42, &message, text + 1, 1, NULL, NULL));
  CHECK(next_completion(b).context == 42 && strcmp(text, "yz") == 0);

  OK(sluice_post_receive(b, 43, to_a, 3, text, 1, NULL, &ticket));
  OK(sluice_cancel(b, ticket));
  done = next_completion(b);
  CHECK(done.kind == SLUICE_KIND_RECEIVE && done.context == 43 && done.status.error == SLUICE_CANCELLED);

  sluice_statistics statistics;
  OK(sluice_get_statistics(a, &statistics));
  CHECK(statistics.engine.messages_sent == 4 && statistics.engine.bytes_sent == 8 && statistics.peers >= 1);
}

static void memory_is_reached(void) {
  sluice_memory* memory;
  sluice_region *region, *sealed;
  OK(sluice_allocate(b, 4096, &memory));
  uint32_t* words = sluice_memory_data(memory);
  OK(sluice_expose(b, words, sluice_memory_size(memory), &(sluice_region_options){.tallied = true}, &region));
  OK(sluice_expose(b, words, 8,
                   &(sluice_region_options){.denied = SLUICE_RIGHT_WRITE, .has_key = true, .key = 5},
                   &sealed));
  const uint32_t two[] = {7, 8};
  uint32_t back[2];
  OK(sluice_copy_memory(back, false, two, false, sizeof two));
  CHECK(back[1] == 8 && sluice_check_memory(back, sizeof back, true) != SLUICE_OK);

  const sluice_target strided = {to_b, sluice_region_key(region), 4, .stride = {4, 8}};
  OK(sluice_put(a, &strided, two, sizeof two, &(sluice_access_options){.notice = &(sluice_notice){.tag = 6}},
                NULL));
  OK(sluice_receive(b, to_a, 6, NULL, 0, NULL, NULL));
  CHECK(words[1] == 7 && words[2] == 0 && words[3] == 8);

  const sluice_extent extents[] = {{12, 4}, {4, 4}};
  const sluice_target listed = {to_b, strided.key, .extents = extents, .extent_count = 2};
  OK(sluice_get(a, &listed, back, sizeof back, NULL, NULL));
  CHECK(back[0] == 8 && back[1] == 7);

  const sluice_target first = {to_b, strided.key};
  CHECK(sluice_accumulate(a, &first, &(sluice_update){SLUICE_OP_ADD, SLUICE_U32, 1}, NULL, NULL) ==
        SLUICE_INVALID_ARGUMENT);
  OK(sluice_accumulate(a, &first, &(sluice_update){SLUICE_OP_ADD, SLUICE_U32, 2, two, .result = back}, NULL,
                       NULL));
  CHECK(back[1] == 7 && words[0] == 7 && words[1] == 15);
  OK(sluice_post_accumulate(a, 44, &first,
                            &(sluice_update){SLUICE_OP_COMPARE_SWAP, SLUICE_U32, 1, two + 1, two}, NULL));
  CHECK(next_completion(a).kind == SLUICE_KIND_ATOMIC && words[0] == 8);
  OK(sluice_try_put(a, &first, two, 4, NULL));
  OK(sluice_flush(a, to_b, SLUICE_NEVER, NULL));
  OK(sluice_try_accumulate(a, &first, &(sluice_update){SLUICE_OP_MULTIPLY, SLUICE_U32, 1, two}, NULL));
  OK(sluice_fence(a, to_b));
  OK(sluice_post_get(a, 45, &first, back, 4, NULL));
  CHECK(next_completion(a).kind == SLUICE_KIND_GET && back[0] == 49);

  OK(sluice_post_put(a, 46, &(sluice_target){to_b, 5}, two, 4, NULL));
  CHECK(next_completion(a).status.error == SLUICE_ACCESS_DENIED);
  OK(sluice_post_flush(a, 47, SLUICE_ANY_PEER, SLUICE_NEVER));
  CHECK(next_completion(a).kind == SLUICE_KIND_FLUSH);

  uint64_t reads, writes;
  sluice_region_tally(region, &reads, &writes);
  CHECK(reads == 3 && writes == 4);
  sluice_region_close(sealed);
  sluice_region_close(region);
  sluice_memory_free(memory);
}

static void notices_can_be_polled(void) {
  uint64_t word = 0;
  sluice_region* region;
  OK(sluice_expose(b, &word, sizeof word, NULL, &region));
  const sluice_notice notice = {.tag = 8, .as_completion = true};
  OK(sluice_put(a, &(sluice_target){to_b, sluice_region_key(region)}, "x", 1,
                &(sluice_access_options){.notice = &notice}, NULL));
  const sluice_completion done = next_completion(b);
  CHECK(done.kind == SLUICE_KIND_NOTICE && done.status.tag == 8 && word == 'x');
  sluice_region_close(region);
  CHECK(sluice_size_of(SLUICE_U16) == 2 && sluice_size_of((sluice_number)300) == 0);
  CHECK(sluice_supported(SLUICE_OP_BIT_OR, SLUICE_I8) && !sluice_supported(SLUICE_OP_BIT_OR, SLUICE_F32));
}

static void null_pointers_are_refused(void) {
  struct iovec pieces[] = {{"ab", 2}, {NULL, 3}};
  const sluice_send_options in_pieces = {.pieces = true};
  const sluice_target target = {to_b, 5};
  sluice_region* region;
  sluice_window* window;
  sluice_peer peer;
  size_t count;
  REFUSED(sluice_send(a, to_b, 1, NULL, 8, NULL, NULL));
  REFUSED(sluice_send(a, to_b, 1, NULL, 2, &in_pieces, NULL));
  REFUSED(sluice_try_send(a, to_b, 1, pieces, 2, &in_pieces));
  REFUSED(sluice_post_receive(a, 0, to_b, 1, NULL, 8, NULL, NULL));
  REFUSED(sluice_put(a, &target, NULL, 8, NULL, NULL));
  REFUSED(sluice_get(a, &(sluice_target){to_b, 5, .extent_count = 1}, &peer, 8, NULL, NULL));
  REFUSED(sluice_expose(a, NULL, 8, NULL, &region));
  REFUSED(sluice_copy_memory(&peer, false, NULL, false, 8));
  REFUSED(sluice_poll(a, NULL, 1, &count));
  REFUSED(sluice_window_allocate(a, NULL, 2, 8, NULL, &window));

  REFUSED(sluice_self(NULL, &peer));
  CHECK(strstr(sluice_last_error(), "sluice_self") != NULL);
  REFUSED(sluice_open(NULL, NULL));
  REFUSED(sluice_connect(a, NULL, &peer));
  REFUSED(sluice_claim(a, to_b, 1, NULL, NULL));
  REFUSED(sluice_accumulate(a, &target, NULL, NULL, NULL));
  REFUSED(sluice_window_fence(NULL, NULL));
  CHECK(sluice_finish(NULL, NULL) == SLUICE_INVALID_ARGUMENT);
  OK(sluice_poll(a, NULL, 0, NULL));
}

/* Each member writes to the other in all three kinds of epoch. */
static void* window_member(void* endpoint) {
  sluice_peer group[] = {to_a, to_b};
  OK(sluice_self(endpoint, &group[endpoint == b]));
  sluice_window* window;
  uint32_t rank, members;
  void* data;
  size_t size;
  OK(sluice_window_allocate(endpoint, group, 2, 8, NULL, &window));
  OK(sluice_window_rank(window, &rank, &members));
  OK(sluice_window_memory(window, &data, &size));
  CHECK(rank == (endpoint == b) && members == 2 && size == 8);
  const uint32_t other = 1 - rank;
  const uint32_t value = 10 + rank;
  const uint32_t* words = data;
  const sluice_place place = {other, .offset = 4};
  CHECK(sluice_window_put(window, &place, &value, 4, NULL) == SLUICE_INVALID_ARGUMENT);

  OK(sluice_window_post(window, &other, 1, NULL));
  OK(sluice_window_start(window, &other, 1, NULL));
  OK(sluice_window_put(window, &place, &value, 4, NULL));
  OK(sluice_window_complete(window, NULL));
  OK(sluice_window_wait(window, SLUICE_NEVER, NULL));

  uint32_t seen = 0;
  OK(sluice_window_lock(window, other, true, SLUICE_NEVER, NULL));
  OK(sluice_window_accumulate(window, &place, &(sluice_update){SLUICE_OP_ADD, SLUICE_U32, 1, &value}, NULL));
  OK(sluice_window_flush(window, other, NULL));
  OK(sluice_window_unlock(window, other, NULL));

  OK(sluice_window_fence(window, NULL));
  OK(sluice_window_get(window, &place, &seen, 4, NULL));
  OK(sluice_window_fence(window, NULL));
  CHECK(seen == 2 * value && words[1] == 2 * (10 + other));
  OK(sluice_window_close(window, NULL));
  sluice_window_free(window);
  return NULL;
}

static void windows_synchronise(void) {
  pthread_t other;
  CHECK(pthread_create(&other, NULL, window_member, b) == 0);
  window_member(a);
  pthread_join(other, NULL);
}

int main(void) {
  endpoints_meet();
  messages_keep_their_options();
  messages_are_claimed_and_posted();
  memory_is_reached();
  notices_can_be_polled();
  null_pointers_are_refused();
  windows_synchronise();
  OK(sluice_close(a));
  CHECK(next_completion(b).kind == SLUICE_KIND_DEPARTURE);
  OK(sluice_close(b));
}
