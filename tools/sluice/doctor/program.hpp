// Asking another program.
#pragma once

#include <string>
#include <vector>

namespace sluice::doctor {

struct Output {
  bool ok = false;   // it ran, and exited with 0
  std::string text;  // from both of its streams
};

// The program is looked for on PATH. No shell sees the words.
Output run_program(std::vector<std::string> words);

}  // namespace sluice::doctor
