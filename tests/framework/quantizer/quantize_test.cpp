// The C++ way from samples to a quantized model. The Python tests cover the rest.
#include <gmock/gmock.h>

#include <cmath>
#include <yoke/error.hpp>
#include <yoke/quantize.hpp>

namespace yoke {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::ThrowsMessage;

Model layer() {
  Model model("layer");
  model.add_input({"x", DataType::float32, {"batch", 2}});
  model.add_initializer("w", Tensor({2, 2}, std::vector<float>{1, 0.3F, -0.7F, 2}));
  model.add_node({"MatMul", {"x", "w"}, {"y"}, {}, "fc"});
  model.add_output("y");
  return model;
}

Tensors sample(float a, float b) { return {{"x", Tensor({2}, std::vector{a, b})}}; }

TEST(Samples, ASubsetKeepsTheirNames) {
  const Samples all(layer(), {sample(1, 2), sample(3, 4), sample(5, INFINITY)});
  const Samples part = all.subset({2, 1});
  EXPECT_EQ(part.at(1)["x"], Tensor({1, 2}, std::vector<float>{3, 4}));
  EXPECT_THAT([&] { part.at(0); }, ThrowsMessage<InputError>(HasSubstr("sample 2: input \"x\"")));
  EXPECT_THROW(part.at(2), InputError);
  EXPECT_THROW(all.subset({3}), InputError);
  EXPECT_THROW(all.subset({}), InputError);
}

TEST(Quantize, RangesFromSamplesOrByHand) {
  const Model model = layer();
  const Samples samples(model, {sample(-1, 2), sample(4.1F, 0.5F)});
  const Calibration calibration = calibrate(model, samples);
  EXPECT_EQ(calibration.values.at("x").min, -1);
  EXPECT_EQ(calibration.values.at("x").max, 4.1F);

  const Calibration by_hand{{{"x", {.low = -1, .high = 4.1F}}}};
  for (const Calibration& ranges : {calibration, by_hand}) {
    const Model result = quantize(model, ranges);
    EXPECT_THAT(quantized_nodes(result), ElementsAre(Field(&NodeInfo::name, "fc")));
    EXPECT_FLOAT_EQ(Calibration::of(result).values.at("x").high, 4.1F);
    EXPECT_LT(measure_error(model, result, samples).at(0).worst, 0.01);
  }
  EXPECT_THROW(quantize(model, {{{"x", {.low = 1, .high = 0}}}}), InputError);
}

}  // namespace
}  // namespace yoke
