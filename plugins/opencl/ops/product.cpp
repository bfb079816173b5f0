// Chooses a matrix product's tile, and how many work-groups share its depth, by predicted time.
#include "ops/product.hpp"

#include <array>
#include <cmath>

#include "indexing.hpp"
#include "sources.hpp"

namespace yoke::opencl {
namespace {

// Nanoseconds, fitted to the layers of ResNet-50, MobileNetV2 and BERT on an H100.
struct Costs {
  double multiply, byte, sum;  // for each that passes through a compute unit
  double step, start, finish;  // waits, which resident groups have together; the last for each sum
  double meeting, gather, spill;  // where groups share a tile: once, and for each sum of each share
};

// The tiles of one form of the primitive.
struct Family {
  std::span<const Tiling> tilings;
  Costs costs;
};

// {row lanes, column lanes, rows, spans, depth, stages}
constexpr Tiling kLastResort{1, 1, 4, 1, 8, 2};
constexpr std::array kCpuTilings{Tiling{8, 4, 8, 2, 16, 2}};
constexpr auto kGpuTilings = std::to_array<Tiling>({
    {16, 4, 2, 1, 16, 2},  // 32 x 32
    {16, 8, 4, 1, 16, 2},  // 64 x 64
    {16, 8, 8, 1, 16, 2},  // 128 x 64
});
constexpr auto kHopperFloatTilings = std::to_array<Tiling>({
    {16, 4, 2, 1, 64, 4},  // 32 x 32
    {32, 4, 2, 1, 32, 3},  // 64 x 32
    {16, 8, 4, 1, 32, 4},  // 64 x 64
    {16, 8, 8, 1, 32, 3},  // 128 x 64
});
constexpr auto kHopperHalfTilings = std::to_array<Tiling>({
    {32, 4, 2, 1, 64, 8},  // 64 x 32
    {32, 4, 2, 2, 32, 3},  // 64 x 64
    {32, 4, 2, 4, 64, 3},  // 64 x 128
    {64, 4, 2, 2, 64, 3},  // 128 x 64
    {64, 4, 2, 6, 64, 4},  // 128 x 192
});
constexpr Costs kPortableCosts{6e-3, 0.02, 0.1, 600, 1000, 0, 5000, 0.03, 0.1};
constexpr Costs kHopperFloatCosts{9.1e-4, 0.013, 0.023, 190, 0, 0.07, 370, 0.027, 0.12};
constexpr Costs kHopperHalfCosts{2.1e-4, 0.0014, 0.073, 150, 680, 0, 1350, 0.03, 0.077};

constexpr auto kShares = std::to_array<int64_t>({1, 2, 3, 4, 6, 8, 12, 16});
constexpr int kMaxResident = 4;
constexpr int kHopperLocalBytes = 228 << 10;  // of one compute unit
constexpr size_t kTunedWays = 12;

Family family_of(const Traits& traits, bool narrow) {
  if (traits.cpu_like) return {kCpuTilings, kPortableCosts};
  if (!traits.tensor_cores) return {kGpuTilings, kPortableCosts};
  return narrow ? Family{kHopperHalfTilings, kHopperHalfCosts}
                : Family{kHopperFloatTilings, kHopperFloatCosts};
}

int staged_lines(const Tiling& tiling) {
  return tiling.stages * (tiling.tile_rows() + tiling.tile_columns());
}

std::vector<Tiling> tilings_for(const Traits& traits, bool narrow) {
  std::vector<Tiling> tilings;
  std::ranges::copy_if(
      family_of(traits, narrow).tilings, std::back_inserter(tilings),
      [&](const Tiling& tiling) { return tiling.may_fit(traits, staged_lines(tiling)); });
  return tilings;
}

// One way to launch a product.
struct Way {
  size_t tiling;
  int64_t tiles, shares, steps;  // the last for each share
  double nanoseconds = 0;
};

double predict(const Traits& traits, bool narrow, const Tiling& tiling, const Way& way) {
  const Costs costs = family_of(traits, narrow).costs;
  const int slice = tiling.depth * (narrow ? 2 : 4);
  const int room = traits.tensor_cores ? kHopperLocalBytes / (staged_lines(tiling) * slice + 1024)
                                       : kMaxResident;
  const double turns = std::ceil(static_cast<double>(way.tiles * way.shares) / traits.units);
  const double waves = std::ceil(turns / std::min(room, kMaxResident));
  const double sums = tiling.tile_rows() * tiling.tile_columns();
  const double bytes = (tiling.tile_rows() + tiling.tile_columns()) * slice;
  const auto steps = static_cast<double>(way.steps), shares = static_cast<double>(way.shares);

  const double work =
      steps * (sums * tiling.depth * costs.multiply + bytes * costs.byte) + sums * costs.sum;
  const double waits = steps * costs.step + costs.start + sums * costs.finish;
  const double sharing = costs.meeting + sums * (shares * costs.gather + turns * costs.spill);
  return turns * work + waves * waits + (way.shares > 1 ? sharing : 0);
}

// The fastest first.
std::vector<Way> ways_of(const Traits& traits, bool narrow, const std::vector<Tiling>& tilings,
                         const ProductSize& size) {
  std::vector<Way> ways;
  for (size_t i = 0; i < tilings.size(); ++i) {
    const Tiling& tiling = tilings[i];
    const int64_t tiles = size.batches * divide_up(size.rows, tiling.tile_rows()) *
                          divide_up(size.columns, tiling.tile_columns());
    const int64_t steps = divide_up(size.depth, tiling.depth);
    for (const int64_t shares : kShares) {
      Way way{i, tiles, shares, divide_up(steps, shares)};
      // Sharing is for filling the device, and no share may be empty.
      const bool pointless = tiles * shares > 4 * traits.units || way.steps * (shares - 1) >= steps;
      if (shares > 1 && (traits.cpu_like || pointless)) continue;
      way.nanoseconds = predict(traits, narrow, tiling, way);
      ways.push_back(way);
    }
  }
  std::ranges::stable_sort(ways, {}, &Way::nanoseconds);
  return ways;
}

// Those that would be chosen for the likely size or, if that varies, for far fewer or more rows.
std::vector<Tiling> worth_building(const Traits& traits, bool narrow, const LikelySize& likely) {
  std::vector<Tiling> all = tilings_for(traits, narrow);
  if (traits.tune || all.empty()) return all;
  std::vector<bool> chosen(all.size());
  const int reach = likely.varies ? 8 : 0;
  for (int power = -reach; power <= reach; ++power) {
    ProductSize size = likely;
    size.rows = static_cast<int64_t>(std::clamp(std::ldexp(likely.rows, power), 1.0, 0x1p30));
    chosen[ways_of(traits, narrow, all, size).front().tiling] = true;
  }
  std::vector<Tiling> tilings;
  for (size_t i = 0; i < all.size(); ++i) {
    if (chosen[i]) tilings.push_back(all[i]);
  }
  return tilings;
}

}  // namespace

ProductKernel::ProductKernel(Builder& builder, const Source& problem, OperandTypes types,
                             const Writer& writer, const LikelySize& likely)
    : traits_(builder.traits()), narrow_(types.columns != YOKE_FLOAT32) {
  const std::string epilogue = writer.code();
  name_ = fmt::format("{} {} by {} {:x}", problem.entry, sdk::type_info(types.rows).name,
                      sdk::type_info(types.columns).name,
                      std::hash<std::string>{}(problem.text + epilogue));
  const auto build = [&](const std::vector<Tiling>& tilings) {
    std::vector<Source> variants;
    variants.reserve(tilings.size());
    for (const Tiling& tiling : tilings) {
      variants.push_back(
          Source{"product"}
              .define("STAGES", tiling.stages)
              .define("SHARES_AT_ONCE", std::max(1, 8 / (tiling.rows * tiling.spans)))
              .define("A", block_type(types.rows))
              .define("WIDE_ROWS", int{types.rows != types.columns})
              .add(epilogue)
              .add(tiling.code(traits_, types.columns))
              .add(problem.text)
              .add(sources::product));
    }
    builder.prepare(variants);
    for (size_t i = 0; i < tilings.size(); ++i) {
      if (const Kernel* kernel = builder.kernel_if_it_fits(variants[i])) {
        tilings_.push_back(tilings[i]);
        kernels_.push_back(kernel);
      }
    }
  };
  build(worth_building(traits_, narrow_, likely));
  if (kernels_.empty()) build(tilings_for(traits_, narrow_));  // short of registers, perhaps
  if (kernels_.empty() && !traits_.tensor_cores) build({kLastResort});
  if (kernels_.empty()) {
    throw sdk::Error("no tile of a matrix product fits the device's limits", YOKE_REFUSED);
  }
}

void ProductKernel::launch(Binder& binder, const ProductSize& size,
                           const std::function<void(Launch&)>& pass_rest) const {
  const std::vector<Way> ways = ways_of(traits_, narrow_, tilings_, size);
  std::string problem =
      fmt::format("{} {} x {} x {} x {}", name_, size.batches, size.rows, size.columns, size.depth);
  const Way& way = ways[binder.choose(std::move(problem), std::min(ways.size(), kTunedWays))];
  const Tiling& tiling = tilings_[way.tiling];
  Tiles tiles{.rows = to_index(size.rows),
              .columns = to_index(size.columns),
              .depth = to_index(size.depth),
              .row_tiles = make_divisor(divide_up(size.rows, tiling.tile_rows())),
              .column_tiles = make_divisor(divide_up(size.columns, tiling.tile_columns())),
              .shares = make_divisor(way.shares),
              .share_depth = to_index(way.steps * tiling.depth)};
  const bool shared = way.shares > 1;
  const Shape sums{way.tiles, way.shares, tiling.tile_rows(), tiling.tile_columns()};
  const Tensor shares = shared ? binder.temporary(YOKE_FLOAT32, sums) : Tensor{};
  const Counters counters{shared && traits_.tensor_cores ? way.tiles : 0};
  const auto launch = [&](int64_t groups) {
    pass_rest(binder.launch_groups(kernels_[way.tiling], groups).pass(tiles, shares, counters));
  };
  launch(way.tiles * way.shares);
  if (shared && !traits_.tensor_cores) {
    tiles.only_add = 1;
    launch(way.tiles);
  }
}

Shape likely_shape(const Graph& graph, int value) {
  return graph.values[value].shape(graph.likely_symbols.data());
}

bool shape_varies(const Graph& graph, int value) {
  return !std::ranges::all_of(graph.values[value].dims, sdk::is_static);
}

}  // namespace yoke::opencl
