#include "tools/sluice/keygen.hpp"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "core/error.hpp"
#include "core/fd.hpp"
#include "dataplane/crypto/key_file.hpp"
#include "tools/sluice/text.hpp"

namespace sluice::tools {
namespace {

using dataplane::Keyring;

void write_keys(int descriptor, const Keyring& keys, const std::string& name) {
  const std::string text = dataplane::key_file_text(keys);
  for (std::string_view rest = text; !rest.empty();) {
    const ssize_t count = write(descriptor, rest.data(), rest.size());
    if (count < 0) fail_system("write " + name);
    rest.remove_prefix(count);
  }
}

// Nodes read the file while they run, so it appears whole or not at all. One that it replaces lends its owner
// and mode.
void save(const Keyring& keys, const std::string& path, const struct stat* replaced) {
  std::string draft = path + ".XXXXXX";
  const Fd file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file) fail_system("make a file beside " + path);
  const absl::Cleanup remove_draft = [&] { unlink(draft.c_str()); };
  write_keys(file.get(), keys, path);
  if (fsync(file.get()) != 0) fail_system("write " + path);
  if (replaced == nullptr) {
    if (link(draft.c_str(), path.c_str()) == 0) return;
    if (errno != EEXIST) fail_system("make " + path);
    fail(Errc::invalid_argument, "{} exists; give --rotate to rotate its keys, or choose another name", path);
  }
  if (fchown(file.get(), replaced->st_uid, replaced->st_gid) != 0 ||
      fchmod(file.get(), replaced->st_mode & ACCESSPERMS) != 0) {
    fail_system("keep the owner and mode of " + path);
  }
  if (rename(draft.c_str(), path.c_str()) != 0) fail_system("replace " + path);
}

Keyring rotate(const std::string& path) {
  const Keyring keys = dataplane::rotate_keys(dataplane::read_key_file(path));
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
    fail(Errc::invalid_argument, "{} is not an ordinary file; rotate the file that it comes from", path);
  }
  save(keys, std::filesystem::canonical(path), &status);
  return keys;
}

void write_to_standard_output() {
  if (isatty(STDOUT_FILENO) != 0) {
    fail(Errc::invalid_argument,
         "a key does not belong on a screen; name a file, as in `sluice keygen cluster.key`");
  }
  // A shell makes the file that it redirects to readable by everyone.
  struct stat status {};
  if (fstat(STDOUT_FILENO, &status) == 0 && S_ISREG(status.st_mode) &&
      fchmod(STDOUT_FILENO, S_IRUSR | S_IWUSR) != 0) {
    fail_system("make standard output private");
  }
  write_keys(STDOUT_FILENO, dataplane::generate_keys(), "to standard output");
}

}  // namespace

void run_keygen(const KeygenSettings& settings) {
  if (settings.file.empty() || (settings.file == "-" && (settings.rotate || settings.show))) {
    fail(Errc::invalid_argument, "name the key file; see `sluice keygen --help`");
  }
  if (settings.file == "-") return write_to_standard_output();
  Keyring keys;
  if (settings.show) {
    keys = dataplane::read_key_file(settings.file);
  } else if (settings.rotate) {
    keys = rotate(settings.file);
  } else {
    keys = dataplane::generate_keys();
    save(keys, settings.file, nullptr);
  }
  fmt::print("{}: {}\n", printable(settings.file), dataplane::summary(keys));
}

}  // namespace sluice::tools
