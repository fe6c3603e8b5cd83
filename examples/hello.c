/* The C API: sends a greeting to the echo server, and prints the reply. Run `echo_server 7733`, then
 * `hello HOST[:PORT]/echo`. */
#include <sluice/sluice.h>
#include <stdio.h>
#include <stdlib.h>

static void check(sluice_error error) {
  if (error == SLUICE_OK) return;
  fprintf(stderr, "%s\n", sluice_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("usage: hello HOST[:PORT]/echo\n", stderr);
    return 2;
  }
  sluice_endpoint* endpoint;
  sluice_peer server;
  check(sluice_open(NULL, &endpoint));
  check(sluice_resolve(endpoint, argv[1], NULL, &server));

  const char greeting[] = "hello from C";
  char reply[64];
  sluice_request* request;
  sluice_status status;
  check(sluice_receive(endpoint, server, 1, reply, sizeof reply, NULL, &request));
  check(sluice_send(endpoint, server, 1, greeting, sizeof greeting, NULL, NULL));
  check(sluice_finish(request, &status));
  printf("%zu bytes came back: %.*s\n", status.size, (int)status.size, reply);
  check(sluice_close(endpoint));
}
