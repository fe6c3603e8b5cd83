#include "mgmt/estate.hpp"

#include <cereal/cereal.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/chrono.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/vector.hpp>

#include "core/error.hpp"

namespace sluice {

void serialize(auto& archive, NetAddress& address) { archive(address.ip, address.port); }

void serialize(auto& archive, Locator& locator) { archive(cereal::binary_data(&locator, sizeof locator)); }

namespace mgmt {

// cereal's own binary archives work on streams, and believe any length that they read.

class Writer : public cereal::OutputArchive<Writer, cereal::AllowEmptyClassElision> {
 public:
  Writer() : OutputArchive(this) {}

  std::string bytes;
};

class Reader : public cereal::InputArchive<Reader, cereal::AllowEmptyClassElision> {
 public:
  explicit Reader(Bytes input) : InputArchive(this), bytes(input) {}

  void read(void* to, std::size_t size) {
    require_intact(size <= bytes.size());
    copy_bytes(static_cast<std::byte*>(to), bytes.data(), size);
    bytes = bytes.subspan(size);
  }

  Bytes bytes;
};

template <class T>
void save(Writer& writer, const cereal::BinaryData<T>& data) {
  if (data.size != 0) writer.bytes.append(static_cast<const char*>(data.data), data.size);
}
template <class T>
void load(Reader& reader, cereal::BinaryData<T>& data) {
  reader.read(data.data, data.size);
}

template <class T>
requires std::is_arithmetic_v<T>
void save(Writer& writer, const T& value) { writer(cereal::binary_data(&value, sizeof value)); }
template <class T>
requires std::is_arithmetic_v<T>
void load(Reader& reader, T& value) {
  std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T> plain{};
  reader.read(&plain, sizeof plain);
  value = static_cast<T>(plain);
}

template <class T>
void save(Writer& writer, const cereal::SizeTag<T>& tag) {
  writer(tag.size);
}
template <class T>
void load(Reader& reader, cereal::SizeTag<T>& tag) {
  reader(tag.size);
  require_intact(tag.size <= reader.bytes.size());
}

template <class T>
void save(Writer& writer, const cereal::NameValuePair<T>& pair) {
  writer(pair.value);
}
template <class T>
void load(Reader& reader, cereal::NameValuePair<T>& pair) {
  reader(pair.value);
}

}  // namespace mgmt
}  // namespace sluice

CEREAL_SETUP_ARCHIVE_TRAITS(sluice::mgmt::Reader, sluice::mgmt::Writer)

namespace sluice::mgmt {

template <class Document>
std::string encode(const Document& document) {
  Writer writer;
  writer(document);
  return std::move(writer.bytes);
}

template <class Document>
Document decode(Bytes bytes) {
  Reader reader(bytes);
  Document document;
  reader(document);
  require_intact(reader.bytes.empty());
  return document;
}

template std::string encode(const Terms&);
template std::string encode(const Estate&);
template Terms decode(Bytes);
template Estate decode(Bytes);

}  // namespace sluice::mgmt
