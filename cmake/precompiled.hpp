// Other people's headers that most files include. Parsing them is most of a file's compile time.
// Clang's tools see none of this, unless .ci/tidy has precompiled it for them.
#if !defined(__clang__) || defined(SLUICE_LINT)

#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <variant>
#include <vector>

#ifdef SLUICE_PLAIN_CODE
#include <nlohmann/json.hpp>
#endif

#ifdef GTEST_HAS_PTHREAD  // only for tests
#include <gmock/gmock.h>

#include <fstream>
#include <future>
#include <random>
#endif

#endif
