/* What the link of scripts/two-hosts can do with no protocol at all: the limits in bench/compare.
 * usage: bare_link udp|raw a|b, once on each host. Host a prints "row value unit". */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { PINGS = 30000, SEGMENT = 1472, BATCH = 44 * SEGMENT, BATCHES_PER_MIB = 16, MIBS = 1500 };
enum { ETHERTYPE = 0x88b5, SLOT = 2048, SLOTS = 2048 };
enum { RAW_FRAME = 1514, RAW_BATCH = 44, RAW_WINDOW = 16 * RAW_BATCH, RAW_WINDOWS = 200 };

static int is_b;
static char *ring, scratch[1 << 16], memory[4 * BATCHES_PER_MIB * BATCH];

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + t.tv_nsec * 1e-9;
}

static void set(int fd, int level, int option, int value) {
  setsockopt(fd, level, option, &value, sizeof value);
}

static int open_udp(void) {
  int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
  set(fd, SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20);
  set(fd, SOL_SOCKET, SO_SNDBUFFORCE, 64 << 20);
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(7000)};
  bind(fd, (struct sockaddr*)&address, sizeof address);
  inet_pton(AF_INET, is_b ? "10.77.0.1" : "10.77.0.2", &address.sin_addr);
  connect(fd, (struct sockaddr*)&address, sizeof address);
  return fd;
}

static int open_raw(void) {
  int fd = socket(AF_PACKET, SOCK_RAW, 0);
  set(fd, SOL_PACKET, PACKET_VERSION, TPACKET_V2);
  set(fd, SOL_PACKET, PACKET_QDISC_BYPASS, 1);
  struct tpacket_req shape = {SLOT * 32, SLOTS / 32, SLOT, SLOTS};
  setsockopt(fd, SOL_PACKET, PACKET_RX_RING, &shape, sizeof shape);
  ring = mmap(NULL, SLOT * SLOTS, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  struct sockaddr_ll link = {
      .sll_family = AF_PACKET, .sll_protocol = htons(ETHERTYPE), .sll_ifindex = if_nametoindex("wire")};
  bind(fd, (struct sockaddr*)&link, sizeof link);
  return fd;
}

static const unsigned char raw_header[] = {
    2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2, ETHERTYPE >> 8, ETHERTYPE & 255};

/* A raw frame's payload is copied to `place`, if there is one. */
static void await_frame(int fd, char* place) {
  static int number;
  if (!ring) {
    while (recv(fd, scratch, sizeof scratch, 0) < 0) {
    }
    return;
  }
  volatile struct tpacket2_hdr* slot = (void*)(ring + number++ % SLOTS * SLOT);
  while (!(slot->tp_status & TP_STATUS_USER)) {
  }
  if (place) memcpy(place, (char*)slot + slot->tp_mac + RAW_FRAME - SEGMENT, SEGMENT);
  slot->tp_status = TP_STATUS_KERNEL;
}

static int ascending(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static void latency(int fd) {
  static double samples[PINGS];
  char frame[64] = {0};
  memcpy(frame, raw_header, sizeof raw_header);
  for (int i = 0; i < PINGS; i++) {
    double before = now();
    if (!is_b) send(fd, frame, sizeof frame, 0);
    await_frame(fd, NULL);
    if (is_b) send(fd, frame, sizeof frame, 0);
    samples[i] = (now() - before) / 2 * 1e6;
  }
  qsort(samples, PINGS, sizeof *samples, ascending);
  if (!is_b) printf("latency_p50 %.4g us\n", samples[PINGS / 2]);
}

/* GSO out, GRO in, then one copy to its place; two MiB are in flight. No checksum is computed. */
static void bulk(int fd) {
  set(fd, SOL_UDP, UDP_SEGMENT, SEGMENT);
  set(fd, SOL_UDP, UDP_GRO, 1);
  memset(memory, 1, sizeof memory);
  usleep(is_b ? 0 : 100000);
  double start = now();
  for (int mib = 0; mib < MIBS; mib++) {
    char *at = memory + mib % 4 * BATCHES_PER_MIB * BATCH, *end = at + BATCHES_PER_MIB * BATCH;
    while (at < end) {
      ssize_t moved = is_b ? recv(fd, scratch, sizeof scratch, 0) : send(fd, at, BATCH, 0);
      if (moved > 0 && is_b) memcpy(at, scratch, moved);
      if (moved > 0) at += moved;
    }
    if (is_b)
      send(fd, scratch, 8, 0);
    else if (mib)
      await_frame(fd, NULL);
  }
  if (!is_b) printf("bulk_1m %.4g GB/s\n", 1e-9 * MIBS * BATCHES_PER_MIB * BATCH / (now() - start));
}

/* Full frames, each counted as what it could carry over UDP; two windows are in flight. */
static void raw_bulk(int fd) {
  struct iovec frames[RAW_BATCH];
  struct mmsghdr messages[RAW_BATCH];
  for (int i = 0; i < RAW_BATCH; i++) {
    frames[i] = (struct iovec){memcpy(memory + i * RAW_FRAME, raw_header, sizeof raw_header), RAW_FRAME};
    messages[i] = (struct mmsghdr){{.msg_iov = &frames[i], .msg_iovlen = 1}};
  }
  double start = now();
  for (int window = 0; window < RAW_WINDOWS; window++) {
    for (int i = 0; i < RAW_WINDOW && is_b; i++)
      await_frame(fd, memory + (RAW_BATCH * RAW_FRAME) + i * SEGMENT);
    for (int i = 0; i < RAW_WINDOW && !is_b; i += RAW_BATCH) sendmmsg(fd, messages, RAW_BATCH, 0);
    if (is_b)
      send(fd, memory, 64, 0);
    else if (window)
      await_frame(fd, NULL);
  }
  if (!is_b) printf("bulk_1m %.4g GB/s\n", 1e-9 * RAW_WINDOWS * RAW_WINDOW * SEGMENT / (now() - start));
}

int main(int argc, char** argv) {
  if (argc != 3) return fprintf(stderr, "usage: bare_link udp|raw a|b\n"), 2;
  is_b = argv[2][0] == 'b';
  int fd = strcmp(argv[1], "raw") ? open_udp() : open_raw();
  usleep(is_b ? 0 : 300000);
  latency(fd);
  (ring ? raw_bulk : bulk)(fd);
}
