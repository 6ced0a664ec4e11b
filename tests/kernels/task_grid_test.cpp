#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "cpu/gemm/blocking.hpp"

namespace lanewise::cpu {
namespace {

struct Work {
    Index products = 1;
    Index rows = 1;
    Index panels = 1;
    TaskGrid::Limits limits;
};

Work random_work(std::mt19937& random) {
    const auto between = [&](Index low, Index high) {
        return std::uniform_int_distribution<Index>(low, high)(random);
    };
    Work work{.products = between(0, 3) == 0 ? between(2, 5) : 1,
              .rows = between(1, Index{1} << between(3, 12)),
              .panels = between(1, Index{1} << between(0, 5)),
              .limits = {}};
    work.limits.row_step = between(6, 8);
    work.limits.rows = work.limits.row_step * between(4, 128);
    work.limits.panels = work.panels;
    work.limits.tasks_per_worker = between(0, 1) == 0 ? 1 : 6;
    work.limits.is_tall = between(0, 1) == 0;
    return work;
}

TEST(TaskGrid, CoversEachRowOfEachPanelOnceWithinItsLimits) {
    std::mt19937 random(1);
    for (int trial = 0; trial < 200; ++trial) {
        const Work work = random_work(random);
        const int workers = std::array{1, 2, 5, 64}[trial % 4];
        const TaskGrid grid(work.products, work.rows, work.panels, work.limits, workers);
        std::vector<int> visits(work.products * work.rows * work.panels);
        for (Index number = 0; number < grid.count(); ++number) {
            const TaskGrid::Task task = grid[number];
            ASSERT_FALSE(task.rows.empty() || task.panels.empty()) << "trial " << trial;
            ASSERT_LE(task.rows.size(), work.limits.rows) << "trial " << trial;
            for (Index row = task.rows.begin; row < task.rows.end; ++row) {
                for (Index panel = task.panels.begin; panel < task.panels.end; ++panel) {
                    ++visits.at((task.product * work.rows + row) * work.panels + panel);
                }
            }
        }
        ASSERT_EQ(std::ranges::count(visits, 1), std::ssize(visits)) << "trial " << trial;
    }
}

// The share of the workers' time that is work, if each takes the next task when it is free.
double efficiency(const Work& work, int workers) {
    const TaskGrid grid(work.products, work.rows, work.panels, work.limits, workers);
    std::vector<Index> busy_until(workers);
    for (Index number = 0; number < grid.count(); ++number) {
        const TaskGrid::Task task = grid[number];
        *std::ranges::min_element(busy_until) += task.rows.size() * task.panels.size();
    }
    return static_cast<double>(work.products * work.rows * work.panels) /
           static_cast<double>(workers * std::ranges::max(busy_until));
}

TEST(TaskGrid, KeepsWorkersBusyWhereEachCanHaveEightTiles) {
    std::mt19937 random(2);
    for (const int workers : {2, 64}) {
        double total = 0;
        for (int found = 0; found < 200;) {
            const Work work = random_work(random);
            if (work.products * work.panels * work.rows < 8 * work.limits.row_step * workers)
                continue;
            const double share = efficiency(work, workers);
            EXPECT_GE(share, 0.7) << work.products << " x " << work.rows << " x " << work.panels
                                  << " on " << workers;
            total += share;
            ++found;
        }
        EXPECT_GE(total / 200, 0.85) << workers << " workers";
    }
}

}  // namespace
}  // namespace lanewise::cpu
