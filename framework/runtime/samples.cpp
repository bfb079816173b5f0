// Reads samples one at a time, and checks each against the model.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <yoke/samples.hpp>

#include "formats/input_files.hpp"
#include "model/document.hpp"
#include "runtime/sample_runs.hpp"
#include "runtime/signature.hpp"
#include "tensor/containers.hpp"

namespace yoke {
namespace {

std::vector<size_t> all_of(size_t count) {
  if (count == 0) throw InputError("expected at least one sample, got none");
  std::vector<size_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

Tensors with_batch_axes(const Tensors& sample, const std::vector<ValueInfo>& inputs) {
  Tensors batch;
  for (NamedTensor item : sample) {
    const auto input = std::ranges::find(inputs, item.name, &ValueInfo::name);
    const auto* tensor = std::get_if<Tensor>(&item.value);
    if (tensor != nullptr && input != inputs.end()) {
      Sizes shape = tensor->shape();
      shape.insert(shape.begin(), 1);
      if (input->shape && input->shape.accepts(shape)) item.value = tensor->reshape(shape);
    }
    batch.add(std::move(item.name), std::move(item.value));
  }
  return batch;
}

template <class T>
void expect_finite(const std::string& input, std::span<const T> elements) {
  const auto odd = std::ranges::find_if(elements, [](T x) { return !std::isfinite(x); });
  if (odd == elements.end()) return;
  throw InputError(
      fmt::format("input \"{}\" is not finite: element {} is {}{}", input, odd - elements.begin(),
                  std::isnan(*odd) ? "NaN" : fmt::to_string(*odd),
                  *odd == -INFINITY ? ". In a mask, use the lowest finite number instead." : ""));
}

// One input may well be empty, as a decoder's cache is at first.
void expect_usable(const Tensors& sample) {
  std::string empty;
  bool has_elements = false;
  for (NamedTensor item : sample) {
    for_each_tensor(item.value, [&](const Tensor& tensor) {
      if (tensor.size() == 0) {
        empty = fmt::format("input \"{}\" is {}", item.name, to_string(tensor));
      } else if (!tensor.shape().empty()) {
        has_elements = true;
      }
      if (tensor.type() == DataType::float32) {
        expect_finite(item.name, tensor.values<float>());
      } else if (is_floating(tensor.type())) {
        expect_finite<double>(item.name, tensor.to_doubles());
      }
    });
  }
  if (!has_elements && !empty.empty()) throw InputError("it is empty: " + empty);
}

}  // namespace

struct Samples::Store {
  explicit Store(const Model& model) : inputs(model.inputs()), signature(model.state()) {}

  Tensors read(size_t index) const {
    if (reader) return reader(index);
    Tensors sample;
    for (const std::filesystem::path& file : files[index].files) {
      for (const auto& [name, value] : load_inputs(file, inputs)) sample.add(name, value);
    }
    return sample;
  }

  std::vector<ValueInfo> inputs;
  Signature signature;
  std::vector<SampleFiles> files;  // or else:
  Reader reader;
};

Samples::Samples(const Model& model, const std::filesystem::path& path,
                 const Preprocess& preprocess) {
  auto store = std::make_shared<Store>(preprocessed(model, preprocess));
  store->files = find_samples(path, store->inputs);
  indices_ = all_of(store->files.size());
  store_ = std::move(store);
}

Samples::Samples(const Model& model, std::vector<Tensors> samples, const Preprocess& preprocess) {
  const size_t count = samples.size();
  *this = Samples(
      model, count, [all = std::move(samples)](size_t index) { return all[index]; }, preprocess);
}

Samples::Samples(const Model& model, size_t count, Reader read, const Preprocess& preprocess)
    : indices_(all_of(count)) {
  auto store = std::make_shared<Store>(preprocessed(model, preprocess));
  store->reader = std::move(read);
  store_ = std::move(store);
}

size_t Samples::size() const { return indices_.size(); }

std::string Samples::name(size_t index) const {
  if (index >= size())
    throw InputError(fmt::format("there is no sample {} among {}", index, size()));
  if (store_->reader) return fmt::format("sample {}", indices_[index]);
  return store_->files[indices_[index]].path;
}

Tensors Samples::at(size_t index) const {
  const std::string called = name(index);
  try {
    Tensors sample = with_batch_axes(store_->read(indices_[index]), store_->inputs);
    store_->signature.check(sample);
    expect_usable(sample);
    return sample;
  } catch (const InputError& error) {
    if (std::string_view(error.what()).starts_with(called)) throw;
    throw InputError(fmt::format("{}: {}", called, error.what()));
  }
}

Samples Samples::subset(const std::vector<size_t>& indices) const {
  Samples part = *this;
  part.indices_ = all_of(indices.size());
  for (size_t i = 0; i < indices.size(); ++i) {
    name(indices[i]);  // which checks the index
    part.indices_[i] = indices_[indices[i]];
  }
  return part;
}

std::vector<std::filesystem::path> Samples::files() const {
  std::vector<std::filesystem::path> all;
  if (store_->reader) return all;
  for (const size_t index : indices_)
    std::ranges::copy(store_->files[index].files, std::back_inserter(all));
  return all;
}

void for_each_sample(const Samples& samples, std::string_view step, const Progress& progress,
                     const std::function<void(const Tensors&)>& work) {
  for (size_t i = 0; i < samples.size(); ++i) {
    if (progress) progress(step, i, samples.size());
    const Tensors sample = samples.at(i);
    try {
      work(sample);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", samples.name(i), error.what()));
    } catch (const DeviceError& error) {  // such as an index out of range
      throw DeviceError(fmt::format("{}: {}", samples.name(i), error.what()));
    }
  }
}

}  // namespace yoke
