// Reads and writes NumPy's .npy files.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <boost/locale/encoding_utf.hpp>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <fstream>
#include <yoke/error.hpp>
#include <yoke/npy.hpp>

#include "formats/atomic_file.hpp"
#include "formats/npy_stream.hpp"
#include "tensor/memory.hpp"

namespace yoke {
namespace fs = std::filesystem;

namespace npy {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";
constexpr size_t most_header_bytes = 64 << 10;  // NumPy stops at 10,000

struct TypeCode {
  std::string_view code;
  DataType type;
};

constexpr auto type_codes = std::to_array<TypeCode>({
    {"f2", DataType::float16},
    {"f4", DataType::float32},
    {"f8", DataType::float64},
    {"i1", DataType::int8},
    {"i2", DataType::int16},
    {"i4", DataType::int32},
    {"i8", DataType::int64},
    {"u1", DataType::uint8},
    {"u2", DataType::uint16},
    {"u4", DataType::uint32},
    {"u8", DataType::uint64},
    {"b1", DataType::boolean},
    {"c8", DataType::complex64},
    {"c16", DataType::complex128},
});

// A string is stored as `characters` numbers, padded with zeros: bytes, or Unicode's code points.
struct Element {
  DataType type;
  int64_t characters = 0;
};

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

// The Python dictionary that describes the array, such as
// {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
class Header {
 public:
  Header(std::string text, std::string name) : text_(std::move(text)), name_(std::move(name)) {
    std::replace(text_.begin(), text_.end(), '"', '\'');
  }

  Element element() const {
    const std::string_view value = field("descr");
    if (!value.starts_with('\'')) fail(name_, "expected numbers or booleans, got records");
    const std::string_view descr = value.substr(1, value.find('\'', 1) - 1);
    const std::string_view code = skip(descr, "<>|=");
    for (const TypeCode& known : type_codes) {
      if (known.code == code) return {known.type};
    }
    if (code.starts_with('S') || code.starts_with('U')) {
      Element text{code[0] == 'S' ? DataType::uint8 : DataType::uint32};
      std::from_chars(code.data() + 1, code.data() + code.size(), text.characters);
      if (text.characters > 0) return text;
    }
    fail(name_, fmt::format("expected booleans, strings or numbers of up to 64 bits, got {}",
                            code.starts_with('O') ? "pickled Python objects"
                                                  : fmt::format("the dtype '{:.16}'", descr)));
  }

  bool big_endian() const { return field("descr").starts_with("'>"); }

  bool fortran_order() const {
    const std::string_view value = field("fortran_order");
    if (!value.starts_with("True") && !value.starts_with("False")) damaged("fortran_order");
    return value.starts_with("True");
  }

  Sizes shape() const {
    std::string_view rest = field("shape");
    if (!rest.starts_with('(')) damaged("shape");
    Sizes shape;
    for (rest = skip(rest.substr(1), " "); !rest.starts_with(')');) {
      int64_t size = 0;
      const auto [stop, error] = std::from_chars(rest.data(), rest.data() + rest.size(), size);
      if (error != std::errc() || size < 0) damaged("shape");
      if (shape.size() == kMaxRank)
        fail(name_, fmt::format("the array's rank is over the limit of {}", kMaxRank));
      shape.push_back(size);
      rest = skip(rest.substr(stop - rest.data()), "L, ");  // Python 2 wrote (2L, 3L)
    }
    return shape;
  }

 private:
  // The text from a key's value to the end.
  std::string_view field(std::string_view key) const {
    const size_t at = text_.find(fmt::format("'{}'", key));
    if (at == std::string::npos) damaged(key);
    return skip(std::string_view(text_).substr(at + key.size() + 2), ": ");
  }

  [[noreturn]] void damaged(std::string_view key) const {
    fail(name_, fmt::format("the .npy header has no valid '{}'", key));
  }

  std::string text_, name_;
};

std::string take(Source& source, size_t count) {
  if (count > source.bytes) fail(source.name, "truncated: it ends inside the .npy header");
  if (count > most_header_bytes) {
    fail(source.name,
         fmt::format("the .npy header is over the limit of {} KiB", most_header_bytes >> 10));
  }
  std::string bytes(count, '\0');
  source.read(bytes.data(), count);
  source.bytes -= count;
  return bytes;
}

Header read_header(Source& source) {
  const std::string start = take(source, std::min<uint64_t>(magic.size(), source.bytes));
  if (start != magic) {
    fail(source.name, start.empty()             ? "not a .npy file: it is empty"
                      : start.starts_with("PK") ? "not a .npy file. Is it a .npz?"
                                                : "not a .npy file, as numpy.save writes them");
  }
  const int version = static_cast<uint8_t>(take(source, 2)[0]);
  if (version < 1 || version > 3) {
    fail(source.name, fmt::format("expected .npy version 1, 2 or 3, got {}", version));
  }
  const std::string length_bytes = take(source, version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  return {take(source, length), source.name};
}

void check_size(const Source& source, DataType type, const Sizes& shape) {
  uint64_t bytes = 0;
  try {
    bytes = checked_element_count(type, shape) * size_of(type);
  } catch (const Error& error) {
    fail(source.name, error.what());
  }
  if (bytes > source.bytes) {
    fail(source.name, fmt::format("truncated: expected {} bytes for {}[{}], got {}", bytes,
                                  to_string(type), fmt::join(shape, ","), source.bytes));
  }
}

Tensor from_fortran_order(const Tensor& given) {
  const Sizes& shape = given.shape();
  const size_t width = size_of(given.type());
  Sizes strides(shape.size(), width);
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    strides[axis] = strides[axis - 1] * shape[axis - 1];
  }
  Tensor result = Tensor::uninitialized(given.type(), shape);
  auto* to = static_cast<std::byte*>(result.data());
  const auto* from = static_cast<const std::byte*>(given.data());
  Sizes index(shape.size());
  for (size_t i = 0; i < given.size(); ++i) {
    std::memcpy(to + i * width, from, width);
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis]) {
        from += strides[axis];
        break;
      }
      from -= strides[axis] * (shape[axis] - 1);
      index[axis] = 0;
    }
  }
  return given.type() == DataType::string ? result.clone() : result;
}

using boost::locale::conv::utf_to_utf;

Tensor to_strings(const Tensor& characters, const Sizes& shape, const std::string& name) {
  const size_t length = characters.shape().back();
  std::vector<std::string> texts(characters.size() / length);
  for (size_t i = 0; i < texts.size(); ++i) {
    if (characters.type() == DataType::uint8) {
      texts[i].assign(static_cast<const char*>(characters.data()) + i * length, length);
    } else {
      const uint32_t* first = characters.values<uint32_t>().data() + i * length;
      if (!std::all_of(first, first + length, boost::locale::utf::is_valid_codepoint))
        fail(name, fmt::format("string {} is not valid Unicode", i));
      texts[i] = utf_to_utf<char>(first, first + length);
    }
    texts[i].erase(texts[i].find_last_not_of('\0') + 1);
  }
  return {shape, texts};
}

std::string header_of(std::string_view descr, const Sizes& shape) {
  std::string text = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 descr, fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  // The magic, two bytes of version and two of length come first. The data starts aligned.
  constexpr size_t preamble = magic.size() + 4, alignment = 64;
  text.append(alignment - 1 - (preamble + text.size()) % alignment, ' ') += '\n';
  const std::string version_and_length{1, 0, char(text.size() & 0xff), char(text.size() >> 8)};
  return std::string(magic) + version_and_length + text;
}

std::string file_of_strings(const Tensor& tensor, const std::string& name) {
  std::vector<std::u32string> texts;
  texts.reserve(tensor.size());
  size_t longest = 1;
  for (const auto& [text, length] : tensor.values<String>()) {
    try {
      texts.push_back(utf_to_utf<char32_t>(text, text + length, boost::locale::conv::stop));
    } catch (const boost::locale::conv::conversion_error&) {
      fail(name, "a .npy file cannot hold a string that is not UTF-8");
    }
    longest = std::max(longest, texts.back().size());
  }
  std::string file = header_of(fmt::format("<U{}", longest), tensor.shape());
  for (std::u32string& text : texts) {
    text.resize(longest);
    file.append(reinterpret_cast<const char*>(text.data()), longest * sizeof(char32_t));
  }
  return file;
}

}  // namespace

void fail(const std::string& name, std::string_view message) {
  throw InputError(fmt::format("{}: {}", name, message));
}

Tensor read(Source source) {
  const Header header = read_header(source);
  const auto [type, characters] = header.element();
  Sizes shape = header.shape();
  if (characters > 0) shape.push_back(characters);
  check_size(source, type, shape);

  Tensor tensor = Tensor::uninitialized(type, shape);
  const std::span bytes(static_cast<uint8_t*>(tensor.data()), tensor.bytes());
  source.read(bytes.data(), bytes.size());
  if (header.big_endian()) {
    const size_t width = size_of(type) / (to_string(type).starts_with("complex") ? 2 : 1);
    for (auto at = bytes.begin(); at != bytes.end(); at += width) std::reverse(at, at + width);
  }
  if (type == DataType::boolean) {
    for (uint8_t& byte : bytes) byte = byte != 0;  // numpy takes any other byte as true
  }
  if (characters > 0) tensor = to_strings(tensor, header.shape(), source.name);
  return header.fortran_order() ? from_fortran_order(tensor) : tensor;
}

Contents encode(const Tensor& tensor, const std::string& name) {
  if (tensor.type() == DataType::string) return {file_of_strings(tensor, name)};
  const auto* found = std::find_if(type_codes.begin(), type_codes.end(),
                                   [&](const TypeCode& t) { return t.type == tensor.type(); });
  if (found == type_codes.end()) {
    fail(name, fmt::format("a .npy file cannot hold {}", to_string(tensor.type())));
  }
  const char order = size_of(tensor.type()) == 1 ? '|' : '<';
  return {header_of(fmt::format("{}{}", order, found->code), tensor.shape()),
          {static_cast<const char*>(tensor.data()), tensor.bytes()}};
}

}  // namespace npy

Tensor load_npy(const fs::path& path) {
  std::error_code error;
  const uint64_t bytes = fs::file_size(path, error);
  if (error) npy::fail(path, "cannot read it: " + error.message());
  std::ifstream file(path, std::ios::binary);
  if (!file) npy::fail(path, fmt::format("cannot read it: {}", std::strerror(errno)));
  return npy::read({path, bytes, [&](void* into, size_t count) {
                      if (!file.read(static_cast<char*>(into), count)) {
                        npy::fail(path, "cannot read it to its end");
                      }
                    }});
}

void save_npy(const fs::path& path, const Tensor& tensor) {
  const npy::Contents contents = npy::encode(tensor, path);
  replace_file(path, [&](const fs::path& draft) {
    std::ofstream file(draft, std::ios::binary);
    file << contents.head << contents.rest;
    file.close();
    if (!file) throw std::system_error(errno, std::generic_category());
  });
}

}  // namespace yoke
