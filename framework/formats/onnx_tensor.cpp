// Reads ONNX's TensorProto as a constant that stays in its file.
#include "formats/onnx_tensor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <yoke_sdk/types.hpp>

#include "storage/file.hpp"
#include "tensor/bits.hpp"
#include "tensor/memory.hpp"

namespace yoke {
namespace {

// Some exporters write one file for each tensor, which could use up the process's descriptors.
constexpr size_t kMaxOpenFiles = 32;

// The fields of onnx.proto's TensorProto.
enum Field : uint8_t {
  kDims = 1,
  kDataType = 2,
  kFloatData = 4,
  kInt32Data = 5,
  kStringData = 6,
  kInt64Data = 7,
  kName = 8,
  kRawData = 9,
  kDoubleData = 10,
  kUint64Data = 11,
  kExternalData = 13,
  kDataLocation = 14,
};

struct Stored {
  std::string name;
  Sizes shape;
  int64_t type = 0;
  bool is_external = false;
  std::map<std::string, std::string> external;
  std::optional<Message> bytes;  // the elements, if they lie in one piece as they are in memory
  std::vector<std::byte> pieces;
  std::vector<int64_t> integers;  // one for each element, of whatever width
  std::vector<std::string> strings;

  [[noreturn]] void fail(const std::string& problem) const {
    throw ModelError(fmt::format("tensor \"{}\": {}", name, problem));
  }
};

void read_floats(const Message& field, const Source& source, Stored& stored) {
  if (field.is_delimited() && !stored.bytes && stored.pieces.empty()) {
    stored.bytes = field.message();
    return;
  }
  if (stored.bytes) {
    stored.pieces.resize(stored.bytes->size());
    source.read(stored.bytes->offset(), stored.pieces.size(), stored.pieces.data());
    stored.bytes.reset();
  }
  field.append_fixed(stored.pieces, field.tag() == kFloatData ? 4 : 8);
}

Stored read_fields(Message tensor, const Source& source) {
  Stored stored;
  while (tensor.next()) {
    switch (tensor.tag()) {
      case kDims:
        tensor.append(stored.shape);
        break;
      case kDataType:
        stored.type = tensor.integer();
        break;
      case kName:
        stored.name = tensor.text();
        break;
      case kStringData:
        stored.strings.push_back(tensor.text());
        break;
      case kRawData:
        stored.bytes = tensor.message();
        break;
      case kFloatData:
      case kDoubleData:
        read_floats(tensor, source, stored);
        break;
      case kInt32Data:
      case kInt64Data:
      case kUint64Data:
        tensor.append(stored.integers);
        break;
      case kDataLocation:
        stored.is_external = tensor.integer() == 1;
        break;
      case kExternalData: {
        std::string key;
        std::string value;
        for (Message entry = tensor.message(); entry.next();) {
          (entry.tag() == 1 ? key : value) = entry.text();
        }
        stored.external[key] = value;
        break;
      }
      default:
        break;
    }
  }
  return stored;
}

// The stated location is what must stay inside the folder. It may be a link to anywhere, as in a
// Hugging Face cache.
std::shared_ptr<const Source> open_external(Stored& stored, ModelFiles& files) {
  const std::string& stated = stored.external["location"];
  const std::filesystem::path location = std::filesystem::path(stated).lexically_normal();
  if (files.external.contains(location)) return files.external[location];
  if (files.model->path().empty()) {
    stored.fail("its data is in another file. Load the model from its path, not from bytes.");
  }
  if (stated.find('\0') != std::string::npos) stored.fail("the name of its file contains NUL");
  if (location.empty() || location.is_absolute() || *location.begin() == "..") {
    stored.fail(fmt::format("its data at \"{}\" is not inside the model's folder", stated));
  }
  auto source = std::make_shared<const Source>(files.model->path().parent_path() / location,
                                               files.external.size() < kMaxOpenFiles);
  return files.external[location] = std::move(source);
}

uint64_t external_number(const Stored& stored, const std::string& key, uint64_t otherwise) {
  const auto found = stored.external.find(key);
  if (found == stored.external.end()) return otherwise;
  const std::string& text = found->second;
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    stored.fail(fmt::format("the {} of its data, \"{}\", is not a number", key, text));
  }
  return number;
}

// Elements of fewer than 8 bits lie end to end in a file, the lowest bits first.
void read_unpacked(const Source& source, uint64_t begin, size_t bits, size_t first,
                   std::span<uint8_t> into) {
  const size_t skipped = first * bits % 8, length = (skipped + into.size() * bits + 7) / 8;
  std::vector<uint8_t> packed(length + kUnpackSlack);
  source.read(begin + first * bits / 8, length, packed.data());
  unpack_fields(packed.data(), skipped, bits, into);
}

// `bytes` is the size in memory, and `bits` that of an element in the source.
std::shared_ptr<const Constant> constant_in(const std::shared_ptr<const Source>& source,
                                            uint64_t begin, size_t bytes, size_t bits) {
  const auto read = [=](size_t offset, size_t length, void* into) {
    if (bits >= 8) return source->read(begin + offset, length, into);
    read_unpacked(*source, begin, bits, offset, {static_cast<uint8_t*>(into), length});
  };
  const auto map = [=](const Memo* memo) {
    const bool is_usable = bits >= 8 && begin % (bits / 8) == 0;
    return is_usable ? source->map(begin, bytes, Access::sparse, memo).data : nullptr;
  };
  std::optional<Digest> origin = source->origin();
  if (origin) origin = combine("tensor", *origin, begin, bytes, bits);
  return std::make_shared<const Constant>(bytes, read, origin, map);
}

std::shared_ptr<const Constant> constant_of(Stored& stored, DataType type, ModelFiles& files) {
  const size_t width = size_of(type);
  const size_t count = checked_element_count(type, stored.shape);
  size_t bits = sdk::type_info(static_cast<yoke_type>(type)).bits;
  // Among the integers, only the elements of 6 bits are not packed.
  if (bits == 6 && !stored.is_external && !stored.bytes) bits = 8;
  const size_t bytes = (count * bits + 7) / 8;
  const auto expect_bytes = [&](uint64_t given) {
    if (given == bytes) return;
    stored.fail(fmt::format("its type and shape need {} bytes, but it has {}", bytes, given));
  };
  if (stored.is_external) {
    auto source = open_external(stored, files);
    const uint64_t offset = external_number(stored, "offset", 0);
    expect_bytes(external_number(stored, "length", bytes));
    if (offset > source->size() || bytes > source->size() - offset) {
      stored.fail(fmt::format("it needs {} bytes at {} of {}, which has {}. Is the file cut short?",
                              bytes, offset, source->path().string(), source->size()));
    }
    return constant_in(source, offset, count * width, bits);
  }
  if (stored.bytes) {
    expect_bytes(stored.bytes->size());
    return constant_in(files.model, stored.bytes->offset(), count * width, bits);
  }
  for (const int64_t integer : stored.integers) {
    const auto* low_bytes = reinterpret_cast<const std::byte*>(&integer);
    stored.pieces.insert(stored.pieces.end(), low_bytes,
                         low_bytes + std::min(width, sizeof integer));
  }
  expect_bytes(stored.pieces.size());
  return constant_in(std::make_shared<const Source>(stored.pieces), 0, count * width, bits);
}

// The place of each value in the dense tensor, from its own index or its coordinates.
std::vector<int64_t> places_of(const Stored& sparse, const Tensor& indices, int64_t count) {
  const auto rank = std::ssize(sparse.shape);
  const bool flat = indices.shape() == Sizes{count};
  if (indices.type() != DataType::int64 || (!flat && indices.shape() != Sizes{count, rank})) {
    sparse.fail("it needs an int64 index for each value");
  }
  const auto total = static_cast<int64_t>(checked_element_count(DataType::uint8, sparse.shape));
  const Sizes limits = flat ? Sizes{total} : sparse.shape;
  const int64_t* index = indices.values<int64_t>().data();
  std::vector<int64_t> places(count);
  for (int64_t& place : places) {
    for (const int64_t limit : limits) {
      if (*index < 0 || *index >= limit) sparse.fail("an index is out of range");
      place = place * limit + *index++;
    }
  }
  if (!std::ranges::is_sorted(places)) sparse.fail("its indices are not in ascending order");
  return places;
}

}  // namespace

void ModelFiles::check_unchanged() const {
  model->check_unchanged();
  for (const auto& file : external) file.second->check_unchanged();
}

DataType onnx_type(int64_t number, std::string_view owner) {
  const auto type = static_cast<DataType>(number);
  if (static_cast<int64_t>(type) == number && size_of(type) > 0) return type;
  throw ModelError(
      fmt::format("\"{}\" has ONNX element type {}, which yoke does not support", owner, number));
}

Value read_onnx_tensor(Message tensor, ModelFiles& files) {
  Stored stored = read_fields(tensor, *files.model);
  const DataType type = onnx_type(stored.type, stored.name);
  if (stored.shape.size() > kMaxRank) stored.fail("its rank is over the limit of 32");
  if (type == DataType::string) {
    if (checked_element_count(type, stored.shape) != stored.strings.size())
      stored.fail("its shape does not fit its strings");
    return Value::of(stored.name, Tensor(stored.shape, stored.strings));
  }
  return Value::of(stored.name, type, stored.shape, constant_of(stored, type, files));
}

Value read_sparse_onnx_tensor(Message tensor, ModelFiles& files) {
  Stored sparse;
  std::optional<Value> values, indices;
  while (tensor.next()) {
    if (tensor.tag() == /*values*/ 1) values = read_onnx_tensor(tensor.message(), files);
    if (tensor.tag() == /*indices*/ 2) indices = read_onnx_tensor(tensor.message(), files);
    if (tensor.tag() == /*dims*/ 3) tensor.append(sparse.shape);
  }
  if (values) sparse.name = values->name;
  if (!values || !indices) sparse.fail("a sparse tensor needs values and indices");
  if (values->type == DataType::string) sparse.fail("sparse strings are not supported");
  if (sparse.shape.size() > kMaxRank) sparse.fail("its rank is over the limit of 32");
  const Tensor given = values->read();
  const size_t width = size_of(given.type());
  const auto reader = [given, width,
                       places = places_of(sparse, indices->read(), std::ssize(given))](
                          size_t offset, size_t length, void* into) {
    auto* to = static_cast<std::byte*>(into);
    std::fill_n(to, length, std::byte{});
    const auto first = std::ranges::lower_bound(places, static_cast<int64_t>(offset / width));
    for (size_t i = first - places.begin(); i < places.size(); ++i) {
      const size_t at = places[i] * width;
      if (at >= offset + length) break;
      const size_t begin = std::max(at, offset), end = std::min(at + width, offset + length);
      std::copy_n(static_cast<const std::byte*>(given.data()) + i * width + (begin - at),
                  end - begin, to + (begin - offset));
    }
  };
  const size_t bytes = checked_element_count(given.type(), sparse.shape) * width;
  return Value::of(sparse.name, given.type(), sparse.shape,
                   std::make_shared<const Constant>(bytes, reader));
}

}  // namespace yoke
