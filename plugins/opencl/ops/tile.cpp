// Assembles the tile primitive's source, and checks its vendor's form.
#include "ops/tile.hpp"

#include "context.hpp"
#include "sources.hpp"

namespace yoke::opencl {
namespace {

// The macros that tile_hopper.cl cannot write for itself.
void define_wgmma(Source& source, int spans) {
  const int sums = 16 * spans;
  std::string registers = "%0", list = "F(0)";
  for (int i = 1; i < sums; ++i) registers += fmt::format(", %{}", i);
  for (int span = 1; span < spans; ++span) list += fmt::format(", F({})", span);
  source.define("EACH_SPAN(F)", list)
      .define("WGMMA", fmt::format(R"("wgmma.mma_async.sync.aligned.m64n{}k16.f32.f16.f16 )"
                                   R"({{{}}}, %{}, %{}, 1, 1, 1, 0, 0;")",
                                   2 * sums, registers, sums, sums + 1));
}

void check(Context& context, const Tiling& tiling, yoke_type type) {
  const Kernel& kernel = context.programs().kernel(Source{"check_tile"}
                                                       .add(sources::blocks)
                                                       .add(tiling.code(context.traits(), type))
                                                       .add(sources::tile_check));
  std::vector<int> mismatches(tiling.group(), 1);
  const size_t bytes = mismatches.size() * sizeof(int);
  const size_t lines = tiling.tile_rows() + tiling.tile_columns();
  const auto operands = context.allocate(lines * tiling.depth * sizeof(float));
  const auto verdict = context.allocate(bytes);
  context.execute(Launch{nullptr, &kernel, 1}.pass(Tensor{0}, Tensor{1}),
                  {operands.get(), verdict.get()});
  context.transfers().download(verdict->memory(), 0, mismatches.data(), bytes);
  if (std::ranges::max(mismatches) != 0) throw sdk::Error("their products are wrong");
}

}  // namespace

bool Tiling::may_fit(const Traits& traits, int lines) const {
  return traits.tensor_cores || (static_cast<size_t>(group()) <= traits.max_group &&
                                 sizeof(float) * depth * lines <= traits.local_bytes);
}

std::string Tiling::code(const Traits& traits, yoke_type type) const {
  const bool narrow = type != YOKE_FLOAT32;
  Source source;
  source.define("ELEMENT", block_type(type))
      .define("CHUNK", narrow ? 8 : 4)
      .define("ROW_LANES", row_lanes)
      .define("COLUMN_LANES", column_lanes)
      .define("ROWS", rows)
      .define("SPANS", spans)
      .define("DEPTH", depth);
  if (traits.tensor_cores && narrow) define_wgmma(source, spans);
  return source.add(sources::tile)
      .add(traits.tensor_cores ? sources::tile_hopper : sources::tile_portable)
      .add(sources::staging)
      .text;
}

bool tensor_cores_work(Context& context, yoke_type type) {
  try {
    check(context, {32, 4, 2, 1, type == YOKE_FLOAT32 ? 32 : 64}, type);
    return true;
  } catch (const sdk::Error& error) {
    if (error.status() != YOKE_FAILED) throw;
    const auto warning = fmt::format("the tensor cores are not used for {}: {}",
                                     sdk::type_info(type).name, error.what());
    context.host().log(YOKE_LOG_WARNING, warning.c_str());
    return false;
  }
}

}  // namespace yoke::opencl
