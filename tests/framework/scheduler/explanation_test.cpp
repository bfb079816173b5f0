// The forms of an explanation stay short for large plans, and keep names as text.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <yoke/explanation.hpp>

#include "scheduler/outline.hpp"

namespace yoke {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::Not;

// A partition of one node that reads the one before it, through a copy of 1 KiB.
void append(Explanation& plan, const std::string& device, const std::string& op,
            const std::string& reason = "the only device") {
  const size_t index = plan.partitions.size();
  const std::string name = "node" + std::to_string(index);
  plan.partitions.push_back({device, {name}, 12.0 * index, 10});
  plan.nodes.push_back({name, op, device, reason, index, 10});
  if (index == 0) return;
  plan.partitions[index].after = {index - 1};
  plan.transfers.push_back(
      {name, "float32[256]", plan.partitions[index - 1].device, device, 1024, 2, index - 1, index});
}

Explanation layers(int count) {
  Explanation plan;
  append(plan, "cpu", "Gather");
  for (int i = 0; i < count; ++i) {
    append(plan, "gpu", "MatMul", "saves " + std::to_string(i) + (i % 2 ? " us" : " ms"));
    append(plan, "cpu", "Cast", i % 2 ? "gpu: no int64 kernel" : "gpu: no uint8 kernel");
  }
  return plan;
}

TEST(ExplanationText, ASmallPlanIsToldInFull) {
  Explanation plan = layers(1);
  plan.predicted_us = 1234;
  plan.shapes = {{"x", {1, 256}}};
  plan.alternatives = {{"cpu alone", 2000}};
  plan.notes = {"npu failed"};
  EXPECT_EQ(plan.to_text(), R"(Partitions
  1  cpu  1 node  10.0 us  node0
  2  gpu  1 node  10.0 us  node1
  3  cpu  1 node  10.0 us  node2
Transfers
  cpu -> gpu  float32[256]  1.0 KiB  2.0 us  node1
  gpu -> cpu  float32[256]  1.0 KiB  2.0 us  node2
Nodes
  cpu  1 node  gpu: no uint8 kernel
  cpu  1 node  the only device
  gpu  1 node  saves 0 ms
Plans weighed
  cpu alone  2.00 ms
Note: npu failed
Predicted time: 1.23 ms for x [1,256]
)");
}

TEST(ExplanationText, NarrowerTypesAreCountedAndListed) {
  Explanation plan = layers(2);
  plan.nodes[1].computes_in = plan.nodes[3].computes_in = "bfloat16";
  EXPECT_THAT(plan.to_text(), HasSubstr("Computed in a narrower type\n  gpu  2 nodes  bfloat16\n"));
  EXPECT_THAT(plan.to_text(true), HasSubstr("node1  MatMul  gpu  bfloat16  10.0 us"));
  EXPECT_THAT(plan.to_html(), HasSubstr("<td>bfloat16</td>"));
}

TEST(ExplanationText, ALargePlanIsSummedUp) {
  const Explanation plan = layers(500);
  EXPECT_EQ(plan.to_text(), R"(Partitions
  cpu  501 partitions  501 nodes  5.01 ms
  gpu  500 partitions  500 nodes  5.00 ms
Transfers
  cpu -> gpu  500 copies  500.0 KiB  1.00 ms
  gpu -> cpu  500 copies  500.0 KiB  1.00 ms
Nodes
  gpu  500 nodes  saves 0 ms (and the like)
  cpu  250 nodes  gpu: no int64 kernel
  cpu  250 nodes  gpu: no uint8 kernel
  cpu  1 node     the only device
)");
  EXPECT_EQ(std::ranges::count(plan.to_text(true), '\n'), 3 + 1001 + 1000 + 1001);
}

TEST(Outline, FoldsLayersThatAreAlike) {
  Explanation plan = layers(500);
  append(plan, "gpu", "Gemm");
  const Outline outline(plan, Summary(plan));
  ASSERT_EQ(outline.rows.size(), 4);
  EXPECT_THAT(outline.repeats, ElementsAre(FieldsAre(1, 2, 500)));
  EXPECT_EQ(outline.rows[3].partition, 1001);
  EXPECT_THAT(outline.rows[3].reads, ElementsAre(2));
  EXPECT_THAT(plan.to_svg(), HasSubstr("500 times over · partitions 2 to 1001 · 10.00 ms"));
}

TEST(Outline, ResultsThatAreLiveTogetherHaveTracksOfTheirOwn) {
  Explanation plan;
  for (int i = 0; i < 7; ++i) append(plan, "cpu", "Add");
  plan.partitions[3].after = {0, 1, 2};
  plan.partitions[6].after = {3, 5};
  const Outline outline(plan, Summary(plan));
  std::vector<int> tracks;
  tracks.reserve(outline.rows.size());
  for (const Outline::Row& row : outline.rows) tracks.push_back(row.track ? int(*row.track) : -1);
  EXPECT_THAT(tracks, ElementsAre(0, 1, -1, 0, -1, -1, -1));
}

TEST(ExplanationPicture, NeedsNoTimesAndNoPartitions) {
  Explanation plan = layers(2);
  for (auto& partition : plan.partitions) partition.start_us = partition.predicted_us = {};
  EXPECT_THAT(plan.to_svg(), Not(HasSubstr("timeline")));
  EXPECT_THAT(Explanation{.predicted_us = 0}.to_html(), HasSubstr("0 nodes · 0 partitions"));
}

TEST(ExplanationPicture, BrokenBytesAndControlCodesAreSpelledOut) {
  Explanation plan;
  append(plan, "cpu", "a\xff\x1b\u009bb<z");
  EXPECT_THAT(plan.to_svg(), HasSubstr(R"(>a\xff\x1b\xc2\x9bb&#60;z<)"));
  EXPECT_THAT(plan.to_text(true), HasSubstr(R"(a\xff\x1b\xc2\x9bb<z)"));
}

}  // namespace
}  // namespace yoke
