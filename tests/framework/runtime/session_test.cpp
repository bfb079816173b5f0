// The C++ API, on the trained model of examples/digits.
#include <gmock/gmock.h>

#include <algorithm>
#include <future>
#include <sstream>
#include <yoke/yoke.hpp>

namespace yoke {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

const std::filesystem::path kDigits = YOKE_SOURCE_DIR "/examples/digits";

std::vector<double> predictions(const Session& session) {
  const Tensors outputs = session.run({{"image", load_npz(kDigits / "samples.npz")["image"]}});
  const std::span<const float> scores = outputs["probabilities"].values<float>();
  std::vector<double> digits;
  for (auto row = scores.begin(); row != scores.end(); row += 10) {
    digits.push_back(static_cast<double>(std::max_element(row, row + 10) - row));
  }
  return digits;
}

std::vector<double> labels() { return load_npy(kDigits / "labels.npy").to_doubles(); }

TEST(Session, ReadsDigitsOnEachDevice) {
  const Model model = Model::load(kDigits / "digits.onnx");
  EXPECT_EQ(to_string(model.inputs().at(0)), "float32[batch,1,8,8]");
  EXPECT_EQ(predictions(Session(model)), labels());
  EXPECT_EQ(predictions(Session(model, {.devices = {"opencl"}})), labels());
}

TEST(Session, IsSplitByADeploymentFile) {
  const Session session(Deployment::load(kDigits / "deploy.yaml"));
  EXPECT_EQ(predictions(session), labels());
  std::ostringstream text;
  text << session.explain();
  EXPECT_THAT(text.str(), HasSubstr("opencl -> cpu"));
}

TEST(Session, RunsFromManyThreads) {
  const Session session(Model::load(kDigits / "digits.onnx"));
  std::vector<std::future<std::vector<double>>> runs(16);
  for (auto& run : runs) run = std::async(std::launch::async, predictions, std::cref(session));
  for (auto& run : runs) EXPECT_EQ(run.get(), labels());
}

TEST(Session, NamesWhatIsWrong) {
  const Model model = Model::load(kDigits / "digits.onnx");
  const Session session(model);
  const Tensor image(DataType::float32, {1, 1, 8, 8});
  const auto run = [&](const Tensors& inputs, const std::vector<std::string>& outputs) {
    return [&session, inputs, outputs] { session.run(inputs, {outputs}); };
  };
  EXPECT_THAT(run({{"image", image}, {"image", image}}, {}),
              ThrowsMessage<InputError>(HasSubstr("given twice")));
  EXPECT_THAT(run({{"image", image}}, {"probability"}),
              ThrowsMessage<InputError>(HasSubstr("Did you mean \"probabilities\"?")));
  EXPECT_THROW(Session(model, {.threads = -1}), ConfigError);
}

TEST(RelativeError, IsInfiniteWhereNoToleranceApplies) {
  const auto floats = [](float a, float b) { return Tensor({2}, std::vector{a, b}); };
  EXPECT_DOUBLE_EQ(relative_error(floats(3, 5), floats(3, 4)), 0.2);
  EXPECT_EQ(relative_error(floats(NAN, 1), floats(NAN, 1)), 0);
  EXPECT_EQ(relative_error(floats(NAN, 1), floats(1, 1)), INFINITY);
  EXPECT_EQ(relative_error(Tensor({}, std::vector{1000001}), Tensor({}, std::vector{1000000})),
            INFINITY);
}

TEST(RelativeError, HoldsAtAnyMagnitude) {
  for (const double unit : {1e-200, 1e200}) {
    const auto doubles = [&](double b) { return Tensor({2}, std::vector{3 * unit, b * unit}); };
    EXPECT_NEAR(relative_error(doubles(5), doubles(4)), 0.2, 1e-12);
  }
}

}  // namespace
}  // namespace yoke
