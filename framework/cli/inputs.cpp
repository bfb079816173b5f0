// Matches files with a model's inputs, and makes seeded tensors for the rest.
#include "inputs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <random>
#include <set>
#include <yoke/error.hpp>
#include <yoke/samples.hpp>

namespace yoke::cli {
namespace {

constexpr int64_t default_batch = 1, default_size = 32;

const Sizes* stated_shape(const std::string& name, const Options& options) {
  const auto found = options.shapes.find(name);
  return found == options.shapes.end() || found->second.empty() ? nullptr : &found->second.front();
}

using NamedSizes = std::map<std::string, int64_t>;

void learn_sizes(NamedSizes& sizes, const ValueInfo& input, const Sizes& shape) {
  if (!input.shape || input.shape->size() != shape.size()) return;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto* name = std::get_if<std::string>(&(*input.shape)[axis]);
    if (name && *name != "?") sizes.emplace(*name, shape[axis]);
  }
}

Sizes assume_shape(const ValueInfo& input, NamedSizes& sizes) {
  if (!input.shape) {
    throw InputError(fmt::format(
        "input \"{0}\": the model does not give its rank. Give a file, or --shapes {0}=SIZES",
        input.name));
  }
  Sizes shape;
  for (const Dimension& dimension : *input.shape) {
    const int64_t fallback = shape.empty() ? default_batch : default_size;
    if (const auto* name = std::get_if<std::string>(&dimension)) {
      shape.push_back(*name == "?" ? fallback : sizes.emplace(*name, fallback).first->second);
    } else {
      shape.push_back(std::get<int64_t>(dimension));
    }
  }
  return shape;
}

template <class T, class Next>
void fill(Tensor& tensor, Next next) {
  std::generate_n(static_cast<T*>(tensor.data()), tensor.size(), next);
}

// Floats lie between -1 and 1. Integers are 0 or 1, and each row starts with 1, which makes them
// valid as token ids, as token types and as a mask. The standard's distributions are not used,
// because their values differ between libraries.
Tensor seeded_tensor(DataType type, const Sizes& shape, std::mt19937& random) {
  Tensor tensor(type, shape);
  const auto real = [&] { return static_cast<int32_t>(random()) * 0x1p-31; };
  switch (type) {
    case DataType::float32:
      fill<float>(tensor, real);
      break;
    case DataType::float64:
      fill<double>(tensor, real);
      break;
    // For 16 bits: a random sign and fraction, with the exponent of 0.5.
    case DataType::float16:
      fill<uint16_t>(tensor, [&] { return 0x3800 | (random() & 0x83ff); });
      break;
    case DataType::bfloat16:
      fill<uint16_t>(tensor, [&] { return 0x3f00 | (random() & 0x807f); });
      break;
    case DataType::string:
      fill<String>(tensor, [&] { return String{random() % 2 == 0 ? "0" : "1", 1}; });
      break;
    default:
      auto* lowest_bytes = static_cast<uint8_t*>(tensor.data());
      const size_t row = shape.empty() ? 1 : shape.back();
      for (size_t i = 0; i < tensor.size(); ++i) {
        lowest_bytes[i * size_of(type)] = i % row == 0 || random() % 2;
      }
  }
  return tensor;
}

}  // namespace

InputFile::InputFile(const std::string& argument) : path(argument) {
  const size_t at = argument.find('=');
  std::error_code ignored;
  if (at == std::string::npos || std::filesystem::exists(path, ignored)) return;
  name = argument.substr(0, at);
  path = argument.substr(at + 1);
}

bool is_npz(const std::filesystem::path& path) { return boost::iends_with(path.native(), ".npz"); }

Tensors read_inputs(const std::vector<std::string>& arguments, const Model& model) {
  const std::vector<ValueInfo> wanted = model.inputs();
  Tensors inputs;
  std::set<std::string> names;
  for (const std::string& argument : arguments) {
    const InputFile file(argument);
    if (std::error_code absent; std::filesystem::is_directory(file.path, absent)) {
      throw InputError(fmt::format(
          "{}: expected a file, got a folder. `yoke classify` takes a folder of pictures.",
          file.path.string()));
    }
    for (const auto& [name, value] : load_inputs(file.path, wanted, file.name)) {
      if (!names.insert(name).second) {
        throw InputError(fmt::format("{}: input \"{}\" is given twice", file.path.string(), name));
      }
      inputs.add(name, value);
    }
  }
  return inputs;
}

void add_seeded_inputs(Tensors& inputs, const Model& model, const Options& options, uint32_t seed) {
  const std::vector<ValueInfo> wanted = model.inputs();
  NamedSizes sizes;
  for (const ValueInfo& input : wanted) {
    if (const auto* given = inputs.find(input.name))
      learn_sizes(sizes, input, given->tensor().shape());
  }
  for (const ValueInfo& input : wanted) {
    if (const Sizes* shape = stated_shape(input.name, options)) learn_sizes(sizes, input, *shape);
  }
  std::mt19937 random(seed);
  for (const ValueInfo& input : wanted) {
    using enum Container;
    if (inputs.find(input.name) || input.container == optional ||
        input.container == optional_sequence) {
      continue;
    }
    if (input.container == map || input.container == map_sequence) {
      throw InputError(fmt::format("input \"{}\" is {}, which only C++ and Python can give",
                                   input.name, to_string(input)));
    }
    const Sizes* stated = stated_shape(input.name, options);
    const Sizes shape = stated ? *stated : assume_shape(input, sizes);
    const Tensor seeded = seeded_tensor(input.type, shape, random);
    inputs.add(input.name, input.container == sequence ? Datum(Sequence{seeded}) : seeded);
  }
}

}  // namespace yoke::cli
