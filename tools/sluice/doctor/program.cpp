#include "tools/sluice/doctor/program.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "core/error.hpp"
#include "core/fd.hpp"

namespace sluice::doctor {

Output run_program(std::vector<std::string> words) {
  std::vector<char*> arguments(words.size() + 1);
  for (std::size_t index = 0; index < words.size(); ++index) arguments[index] = words[index].data();
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_system("make a pipe");
  const Fd reading(ends[0]);

  posix_spawn_file_actions_t actions{};
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) return {false, fmt::format("cannot run {}: {}", words[0], errno_text(error))};

  Output output;
  std::array<char, 4096> buffer{};
  for (ssize_t size = 0; (size = read(reading.get(), buffer.data(), buffer.size())) > 0;) {
    output.text.append(buffer.data(), size);
  }
  while (output.text.ends_with('\n')) output.text.pop_back();
  int status = 0;
  output.ok = waitpid(child, &status, 0) == child && status == 0;
  return output;
}

}  // namespace sluice::doctor
