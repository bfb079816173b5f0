// Tracks the forms in which each value exists, and launches kernels/convert.cl for the others.
#include "forms.hpp"

#include <fmt/ranges.h>

#include "builder.hpp"
#include "context.hpp"
#include "indexing.hpp"
#include "layers.hpp"
#include "precision.hpp"
#include "quantized.hpp"
#include "sources.hpp"

namespace yoke::opencl {
namespace {

int64_t size_of(const sdk::View& view) { return sdk::element_count(view.shape); }
int64_t blocks_of(const Lines& lines) { return divide_up(size_of(lines.along), kBlock); }
int64_t padded_size(const Lines& lines) {
  return size_of(lines.starts) * blocks_of(lines) * kBlock;
}

// Images as a line of channels for each pixel.
Lines by_pixel(const Shape& shape, bool channels_last) {
  const int64_t channels = shape[1], pixels = pixels_of(shape);
  return {{{shape[0], pixels}, {channels * pixels, channels_last ? channels : 1}},
          {{channels}, {channels_last ? 1 : pixels}}};
}

// Fills in a launch of the kernel. Lines that are `padded` are written to the end of a block.
void aim(Launch& launch, const Lines& from, Tensor x, const Lines& to, Tensor y, bool padded) {
  const int64_t lines = size_of(from.starts), length = size_of(from.along);
  const int count = to_index(lines * blocks_of(from));
  const bool aligned = to.along.strides[0] == 1 && (lines == 1 || length % kBlock == 0);
  launch.groups = divide_up(count, launch.kernel->group);
  launch.pass(count,
              Conversion{.lines = make_divisor(lines),
                         .length = to_index(length),
                         .whole_blocks = to_index(padded    ? blocks_of(from)
                                                  : aligned ? length / kBlock
                                                            : 0),
                         .to_step = to_index(to.along.strides[0]),
                         .from_line = make_walk(from.starts),
                         .from_along = make_walk(from.along),
                         .to_line = make_walk(to.starts)},
              x, y);
}

void aim_to_pack(Launch& launch, const Lines& from, Tensor x, Tensor y, int64_t offset) {
  const Lines to{{{size_of(from.starts)}, {blocks_of(from) * kBlock}, offset},
                 {{size_of(from.along)}, {1}}};
  to_index(offset + padded_size(from));
  aim(launch, from, x, to, y, true);
}

}  // namespace

bool Forms::has_pixels(int value) const {
  const std::vector<yoke_dim>& dims = plan_.graph.values[value].dims;
  return dims.size() > 2 && std::any_of(dims.begin() + 2, dims.end(), [](const yoke_dim& dim) {
           return !sdk::is_static(dim) || dim.value != 1;
         });
}

Stored Forms::write(int value, bool channels_last) {
  const Form form{channels_last && has_pixels(value),
                  storage_of(builder_.traits(), plan_.graph, value)};
  if (form == Form{} || plan_.graph.values[value].output >= 0 ||
      !has_block_reader(plan_.graph, value, form.channels_last)) {
    return {builder_.tensor(value)};
  }
  const Tensor tensor = known_[{value, form}] = add_copy(value, form.type);
  return origins_[value] = {tensor, form};
}

Stored Forms::origin_of(int value) const {
  const auto found = origins_.find(plan_.owner_of(value));
  // A reshape means nothing in another order.
  if (found == origins_.end() || (found->second.form.channels_last && found->first != value)) {
    return {{value}};
  }
  return found->second;
}

Tensor Forms::read(int value, Form form) {
  builder_.settle(value);
  form.channels_last = form.channels_last && has_pixels(value);
  if (form == Form{}) return builder_.tensor(value);
  const std::pair key(key_of(value, form), form);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  const Stored from = origin_of(value);
  if (from.form == Form{}) builder_.tensor(value);
  const Tensor tensor = known_[key] = add_copy(value, form.type);
  convert(value, from, {tensor, form});
  return tensor;
}

Form Forms::any_form(int value, bool channels_last) {
  builder_.settle(value);
  channels_last = channels_last && has_pixels(value);
  const Form origin = origin_of(value).form;
  if (origin.channels_last == channels_last) return origin;
  return {channels_last, storage_of(builder_.traits(), plan_.graph, value)};
}

Stored Forms::read_any(int value, bool channels_last) {
  const Form form = any_form(value, channels_last);
  return {read(value, form), form};
}

Stored Forms::read_rows(int value, Form form) {
  if (!builder_.traits().tensor_cores && any_form(value, form.channels_last).type != form.type) {
    form.type = YOKE_FLOAT32;
  }
  return {read(value, form), form};
}

void Forms::make_plain(int value) {
  const int owner = plan_.owner_of(value);
  const auto origin = origins_.find(owner);
  if (origin != origins_.end() && known_.try_emplace({owner, Form{}}, Tensor{owner}).second) {
    convert(owner, origin->second, {{owner}});
  }
}

Tensor Forms::add_copy(int value, yoke_type type, std::shared_ptr<const Buffer> weight) {
  plan_.copies.push_back({value, type, std::move(weight)});
  return {static_cast<int>(plan_.graph.values.size() + plan_.copies.size()) - 1};
}

const Kernel* Forms::converter(yoke_type from, yoke_type to) {
  return builder_.kernel(Source{"convert"}
                             .define("FROM", block_type(from))
                             .define("TO", block_type(to))
                             .add(sources::blocks)
                             .add(sources::convert));
}

void Forms::convert(int value, const Stored& from, const Stored& to) {
  builder_.precede([=, kernel = converter(from.form.type, to.form.type)](Binder& binder) {
    const Shape shape = binder.shape({value});
    const Lines flat{{{1}, {0}}, {{count_of(shape)}, {1}}};
    const bool reorders = from.form.channels_last != to.form.channels_last;
    aim(binder.launch_groups(kernel, 0), reorders ? by_pixel(shape, from.form.channels_last) : flat,
        from.tensor, reorders ? by_pixel(shape, to.form.channels_last) : flat, to.tensor, false);
  });
}

Forms::Packed Forms::pack(const std::vector<int>& weights, yoke_type type,
                          Lines (*lines_of)(const Node&, const Shape&), const Node& node) {
  const Kernel* kernel = converter(YOKE_FLOAT32, type);
  const std::vector<sdk::Value>& values = plan_.graph.values;
  const sdk::Value& first = values[weights.front()];
  if (!first.constant || first.bytes() == 0 || builder_.rehearses()) {
    return [=, &node, x = builder_.tensor(weights.front())](Binder& binder) {
      const Lines lines = lines_of(node, binder.shape(x));
      const Tensor y = binder.temporary(type, {padded_size(lines)});
      aim_to_pack(binder.launch_groups(kernel, 0), lines, x, y, 0);
      return y;
    };
  }

  const Lines lines = lines_of(node, first.shape());
  std::string key = fmt::format("{} {} {} {} {}", type, lines.starts.shape, lines.starts.strides,
                                lines.along.shape, lines.along.strides);
  for (const int weight : weights) key += " " + key_of_constant(*values[weight].constant);
  const auto make = [&] {
    const int64_t size = padded_size(lines);
    auto packed = context_.allocate(weights.size() * size * sdk::type_info(type).bytes);
    for (int64_t i = 0; i < std::ssize(weights); ++i) {
      Launch launch{&node, kernel};
      aim_to_pack(launch, lines, Tensor{0}, Tensor{1}, i * size);
      context_.execute(launch, {context_.weight(values[weights[i]]).get(), packed.get()});
    }
    return packed;
  };
  return [y = add_copy(weights.front(), type, context_.shared(key, make))](Binder&) { return y; };
}

}  // namespace yoke::opencl
