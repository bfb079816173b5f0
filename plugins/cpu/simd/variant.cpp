// Fills the table YOKE_VARIANT. The build compiles this file once for each instruction set.
#include "variant.hpp"

#include "copy.hpp"
#include "maps.hpp"
#include "panels.hpp"
#include "rows.hpp"
#include "softmax.hpp"
#include "streams.hpp"
#include "window.hpp"
#include "winograd.hpp"

namespace yoke::cpu {

namespace isa = HWY_NAMESPACE;

constinit const Variant YOKE_VARIANT{
    .lanes = isa::kLanes,
    .tile_rows = isa::kTileRows,
    .panel = isa::kPanel,
    .f32 = {isa::multiply<isa::Reals>, isa::spin<isa::Reals>},
    .squeezed = {isa::multiply<isa::Squeezed>},
    .bytes = {isa::multiply<isa::Codes<Form::bytes>>},
    .nibbles = {isa::multiply<isa::Codes<Form::nibbles>>},
    .squeeze = isa::squeeze,
    .depthwise = isa::depthwise,
    .winograd_filter = isa::winograd_filter,
    .winograd_input = isa::winograd_input,
    .winograd_output = isa::winograd_output,
    .pool = isa::pool,
    .weigh = isa::weigh,
    .score_keys = isa::score_keys,
    .mix_values = isa::mix_values,
    .softmax = isa::softmax,
    .log_softmax = isa::log_softmax,
    .layer_norm = isa::layer_norm,
    .column_moments = isa::column_moments,
    .column_norm = isa::column_norm,
    .reduce_rows = isa::reduce_rows,
    .reduce_columns = isa::reduce_columns,
    .lstm_cells = isa::lstm_cells,
    .copy = isa::copy,
    .encode = isa::encode,
    .decode = isa::decode,
    .round_to_codes = isa::round_to_codes,
    .extremes = isa::extremes,
    .maps = isa::kMaps,
};

}  // namespace yoke::cpu
