// Partitions can run in order whatever the assignment, and times are those worked out by hand.
#include "scheduler/timeline.hpp"

#include <gtest/gtest.h>

#include "problems.hpp"

namespace yoke {
namespace {

TEST(Timeline, EachPartitionReadsOnlyFromThoseBeforeIt) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    Problem problem = random_problem(seed, 40);
    for (Problem::Cost& cost : problem.costs) cost.alone = std::min(cost.alone, 1e3);
    std::mt19937 random(seed);
    Assignment assignment(40);
    std::ranges::generate(assignment, [&] { return random() % 3; });

    std::vector<int> runs(40);
    for (const Schedule::Partition& partition : Timeline(problem).schedule(assignment).partitions) {
      for (const int unit : partition.units) {
        ASSERT_EQ(assignment[unit], partition.device);
        for (const int value : problem.units[unit].inputs)
          ASSERT_TRUE(value == 0 || runs[value - 1] == 1);
        ++runs[unit];
      }
    }
    ASSERT_EQ(runs, std::vector(40, 1));
  }
}

TEST(Timeline, AValueIsCopiedOnceForAllOfItsReaders) {
  Problem problem{.devices = {{0}, {20, 1, 1, {10, 1e-3}, {5, 2e-3}}}};
  const int a = add_unit(problem, {0}, 1000, {100, 7});
  const int b = add_unit(problem, {0}, 1000, {100, 8});
  problem.values[add_unit(problem, {a, b}, 2000, {100, 9})].goes_to_host = true;
  Timeline timeline(problem);
  EXPECT_DOUBLE_EQ(timeline.estimate({0, 0, 0}).time, 300);
  EXPECT_DOUBLE_EQ(timeline.estimate({1, 1, 1}).time, (10 + 1) + 20 + (7 + 8 + 9) + (5 + 4));
}

TEST(Timeline, AFusedUnitCostsItsTimeOnlyWhenItIsCutOff) {
  Problem problem{.devices = {{0}, {0, kHostMemory, 1}}};
  problem.values[add_unit(problem, {add_unit(problem, {0}, 1, {100, 100})}, 1, {30, 30})]
      .goes_to_host = true;
  problem.cost(1, 0).fused_into = 0;
  Timeline timeline(problem);
  EXPECT_DOUBLE_EQ(timeline.estimate({0, 0}).time, 100);
  EXPECT_DOUBLE_EQ(timeline.estimate({1, 0}).time, 130 + 2 * kHandOver);
}

TEST(Timeline, BranchesOverlapUnlessTheDevicesShareTheirCores) {
  Problem problem{.devices = {{0}, {0, kHostMemory, 1}}};
  const int stem = add_unit(problem, {0}, 1, {1000, 1000});
  const int left = add_unit(problem, {stem}, 1, {5000, 5000});
  const int right = add_unit(problem, {stem}, 1, {5000, 5000});
  problem.values[add_unit(problem, {left, right}, 1, {1000, 1000})].goes_to_host = true;
  const Schedule apart = Timeline(problem).schedule({0, 0, 1, 0});
  EXPECT_TRUE(apart.overlaps);
  EXPECT_NEAR(apart.time, 7000, 200);

  problem.devices[1].cores = 0;
  const Schedule together = Timeline(problem).schedule({0, 0, 1, 0});
  EXPECT_FALSE(together.overlaps);
  EXPECT_NEAR(together.time, 12000, 100);
  EXPECT_EQ(together.partitions.size(), 3);
}

TEST(Timeline, APartitionOfASplitWaitsForWorkersUnlessItIsShorter) {
  Problem problem{.devices = {{.wake = 80}, {0, kHostMemory, 1}}};
  int tip = 0;
  for (const double time : {1000.0, 1000.0, 10.0}) tip = add_unit(problem, {tip}, 1, {time, time});
  Timeline timeline(problem);
  EXPECT_DOUBLE_EQ(timeline.estimate({0, 0, 0}).time, 2010);
  EXPECT_DOUBLE_EQ(timeline.estimate({0, 1, 0}).time, 2010 + 3 * kHandOver + 80 + 10);
}

TEST(Timeline, InTurnMakesNoCutForOverlap) {
  Problem problem{.devices = {{0}, {0, kHostMemory, 1}}};
  const int stem = add_unit(problem, {0}, 1, {1000, 1000});
  const int left = add_unit(problem, {stem}, 1, {5000, 5000});
  const int right = add_unit(problem, {stem}, 1, {5000, 5000});
  problem.values[add_unit(problem, {left, right}, 1, {1000, 1000})].goes_to_host = true;
  const Schedule schedule = Timeline(problem).in_turn({0, 0, 1, 0});
  EXPECT_FALSE(schedule.overlaps);
  EXPECT_EQ(schedule.partitions.size(), 3);
  EXPECT_DOUBLE_EQ(schedule.time, 12000 + 3 * kHandOver);
}

TEST(Timeline, NoCutIsMadeBetweenResultsThatAreReadTogether) {
  Problem problem{.devices = {{10}, {100, kHostMemory, 1}}};
  int tip = 0;
  Assignment assignment;
  for (int block = 0; block < 20; ++block) {
    const int left = add_unit(problem, {tip}, 1, {kNever, 1000});
    tip = add_unit(problem, {left, add_unit(problem, {tip}, 1, {kNever, 1000})}, 1, {50, kNever});
    assignment.insert(assignment.end(), {1, 1, 0});
  }
  Timeline timeline(problem);
  EXPECT_DOUBLE_EQ(timeline.estimate(assignment).time, 20 * (2100 + 60 + 2 * kHandOver));
  EXPECT_EQ(timeline.schedule(assignment).partitions.size(), 40);
}

TEST(Timeline, InterleavedBranchesDoNotFragment) {
  Problem problem{.devices = {{1}, {1}}};
  Assignment assignment;
  for (int branch = 0; branch < 5; ++branch) {
    int tip = 0;
    for (const int device : {0, 1, 0}) {
      tip = add_unit(problem, {tip}, 1, {1, 1});
      assignment.push_back(device);
    }
    problem.values[tip].goes_to_host = true;
  }
  EXPECT_EQ(Timeline(problem).schedule(assignment).partitions.size(), 3);
}

}  // namespace
}  // namespace yoke
