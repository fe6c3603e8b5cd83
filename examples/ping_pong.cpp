// `ping_pong 7733` answers one client on that port; `ping_pong 7733 HOST` is that client.
#include <iostream>
#include <sluice/sluice.hpp>

int main(int argc, char** argv) try {
  if (argc < 2) throw std::invalid_argument("usage: ping_pong PORT [HOST]");
  const bool serving = argc == 2;
  sluice::Endpoint endpoint({.port = static_cast<std::uint16_t>(serving ? std::stoi(argv[1]) : 0)});
  sluice::Peer peer = sluice::any_peer;
  if (serving) endpoint.publish("echo");
  if (!serving) peer = endpoint.resolve(std::string(argv[2]) + ':' + argv[1] + "/echo");

  const auto finish = [&](sluice::Request request) {
    const sluice::Status status = request.wait();
    if (!status.ok()) throw std::runtime_error(std::string(describe(status.error)));
    peer = status.peer;  // whoever sent a message can be answered
  };
  for (int round = 0; round < 1000; ++round) {
    int ball = -1;
    if (!serving) finish(endpoint.send(peer, sluice::Tag{1}, sluice::bytes_of(round)));
    finish(endpoint.receive(peer, sluice::Tag{1}, sluice::bytes_of(ball)));
    if (serving) finish(endpoint.send(peer, sluice::Tag{1}, sluice::bytes_of(ball)));
    if (ball != round) throw std::runtime_error("the wrong ball came");
  }
  std::cout << "1000 round trips\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
