#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "lanewise/machine.hpp"
#include "lanewise/matmul.hpp"
#include "sample.hpp"
#include "support/errors.hpp"
#include "support/settings.hpp"

namespace lanewise::test {
namespace {

constexpr Error::Kind unsupported = Error::Kind::unsupported;

void expect_mention(const std::string& text, const std::string& part) {
    EXPECT_NE(text.find(part), std::string::npos) << "no \"" << part << "\" in:\n" << text;
}

// A plan that is asked to read the weights packed by each strategy for `first` must give what the
// same strategy gives on plain weights.
void check_sharing(const MakePlan& first, const MakePlan& second) {
    for (const std::string& target : test_targets()) {
        for (const Plan& packer : every_plan(first, target)) {
            const Sample reader(
                second({.target = target, .weights_format = packer.weights_format()}), true);
            const Packed packed = packer.pack(reader.weights.data());
            EXPECT_TRUE(packed.format() && packed.format() == reader.plan.weights_format());
            Bits dst;
            Arguments arguments = reader.arguments(dst);
            arguments.weights = packed;
            reader.plan.run(arguments);
            EXPECT_TRUE(dst == reader.run()) << packer.explain() << reader.plan.explain();
        }
    }
}

Matmul linear(Index rows) {
    return {.src = Tensor::dense(f32, {rows, 50}),
            .weights = Tensor::dense(f32, {50, 70}),
            .epilogue = {bias()},
            .constant_weights = true};
}

TEST(Plan, AnEmptyOneThrows) {
    const Plan empty;
    const char* message = "plan: it is empty: make one with lanewise::plan";
    EXPECT_FALSE(empty);
    expect_error([&] { empty.run({}); }, message);
    expect_error([&] { return empty.dst(); }, message);
    expect_error([&] { return empty.pack(&empty); }, message);
    expect_error([&] { return empty.weights_format(); }, message);
    expect_error([&] { return empty.workspace_size(1); }, message);
    expect_error([&] { return empty.explain(); }, message);
    expect_error([&] { return empty.target(); }, message);
    expect_error([&] { return empty.strategy(); }, message);
    expect_error([&] { return empty.candidates(); }, message);
    expect_error([&] { return empty.kernels(); }, message);
}

TEST(Plan, TakesTheCheapestStrategyThatAccepts) {
    for (const Index side : {1, 7, 56}) {
        const Plan made = plan(sample_convolution(1, side));
        std::vector<Candidate> offers = made.candidates();
        std::erase_if(offers, [](const Candidate& offer) { return !offer.refusal.empty(); });
        ASSERT_GT(offers.size(), 1U);
        const Candidate cheapest = std::ranges::min(offers, {}, &Candidate::cycles);
        EXPECT_GT(cheapest.cycles, 0);
        EXPECT_EQ(made.strategy(), cheapest.strategy);
    }
}

TEST(Plan, AForcedStrategyMustExistAndAccept) {
    Convolution strided = sample_convolution();
    strided.stride = {2};
    std::string names;
    int refusals = 0;
    for (const Candidate& candidate : plan(strided).candidates()) {
        names += (names.empty() ? "" : ", ") + candidate.strategy;
        if (candidate.refusal.empty()) continue;
        ++refusals;
        expect_error([&] { return plan(strided, {.strategy = candidate.strategy}); },
                     "convolution: no strategy takes this problem; " + candidate.strategy + ": " +
                         candidate.refusal,
                     unsupported);
    }
    EXPECT_GT(refusals, 0);
    expect_error([&] { return plan(strided, {.strategy = "fft"}); },
                 "convolution: strategy 'fft' is none of " + names);
}

TEST(Plan, ExplainsTheProblemTheChoiceAndTheKernels) {
    const Plan made = sample().plan;
    const std::string text = made.explain();
    expect_mention(
        text,
        "convolution: src f32 (1, 32, 24, 24) channels last, weights f32 (32, 32, 3, 3), "
        "dst f32 (1, 32, 24, 24) channels last, window 3x3, stride 1x1");
    expect_mention(text, "epilogue bias");
    expect_mention(text, "target: " + test_targets().front() + "\n");
    expect_mention(text, "strategy: " + std::string(made.strategy()) + "\n");
    expect_mention(text, made.weights_format().to_string());
    expect_mention(text, "workspace: " + std::to_string(made.workspace_size(1)) + " bytes");
    for (const KernelListing& kernel : made.kernels()) expect_mention(text, kernel.name);
    for (const Candidate& candidate : made.candidates()) {
        expect_mention(text, "  " + candidate.strategy + ": ");
        expect_mention(text, candidate.refusal);
    }
}

TEST(Plan, EveryTargetIsExplainedAndListedButAForeignOneRefusesToRun) {
    int foreign = 0;
    for (const TargetInfo& target : machine().targets) {
        const Sample given(plan(sample_convolution(), {.target = target.name}), true);
        EXPECT_EQ(given.plan.target(), target.name);
        expect_mention(given.plan.explain(), "target: " + target.name + "\n");
        EXPECT_FALSE(given.plan.kernels().empty());
        for (const KernelListing& kernel : given.plan.kernels()) {
            EXPECT_NE(kernel.ir, "");
            EXPECT_EQ(kernel.code.empty(), target.architecture.empty()) << kernel.name;
        }
        if (target.runnable) continue;

        ++foreign;
        const std::string message =
            "convolution: this CPU cannot run the plan's target, " + target.name;
        Bits dst;
        expect_error([&] { given.plan.run(given.arguments(dst)); }, message, unsupported);
        EXPECT_EQ(std::ranges::count(dst, 0U), std::ssize(dst));
        expect_error([&] { return given.plan.pack(given.weights.data()); }, message, unsupported);
    }
    EXPECT_GT(foreign, 0);
    expect_error([] { return plan(sample_convolution(), {.target = "z80"}); },
                 "target: \"z80\" is unknown; the targets are ");
}

TEST(Plan, WorkspaceGrowsWithThreadsAndNeverWithPacking) {
    for (const Sample& each : samples(test_targets().front())) {
        EXPECT_LE(each.plan.workspace_size(1), each.plan.workspace_size(2));
        if (each.weights.empty()) continue;
        const Packed packed = each.plan.pack(each.weights.data());
        EXPECT_LE(each.plan.workspace_size(2, packed), each.plan.workspace_size(2));
    }
}

TEST(Packed, ServesAnotherBatchOrImageSize) {
    check_sharing(planner(sample_convolution(1, 56)), planner(sample_convolution(3, 1)));
    check_sharing(planner(sample_convolution(1, 2)), planner(sample_convolution(2, 9)));
    check_sharing(planner(linear(1)), planner(linear(100)));
    check_sharing(planner(linear(5000)), planner(linear(1)));
}

// A single pixel is channels first and channels last at once, and a single line has no stride.
TEST(Packed, OfATinyImageServesALargerOne) {
    const auto pointwise = [](const Tensor& src, const Dims& stride = {}) {
        return planner(Convolution{.src = src,
                                   .weights = Tensor::dense(f32, {512, 32, 1, 1}),
                                   .stride = stride,
                                   .epilogue = {bias()},
                                   .constant_weights = true});
    };
    const Plan pixel = pointwise(Tensor::channels_last(f32, {1, 32, 1, 1}))({});
    const MakePlan larger = pointwise(Tensor::channels_last(f32, {1, 32, 7, 7}));
    EXPECT_EQ(larger({.weights_format = pixel.weights_format()}).strategy(), "pointwise");

    check_sharing(pointwise(Tensor::dense(f32, {1, 32, 3, 3})),
                  pointwise(Tensor::dense(f32, {1, 32, 1, 1})));
    check_sharing(pointwise(Tensor::dense(f32, {1, 32, 1, 3}), {2, 1}),
                  pointwise(Tensor::dense(f32, {1, 32, 3, 3}), {2, 1}));
}

TEST(Packed, OutlivesItsPlanAndItsPlainWeights) {
    Packed packed;
    {
        Sample first = sample(8);
        const Packed original = first.plan.pack(first.weights.data());
        packed = original;
        std::ranges::fill(first.weights, 0.0F);
    }
    EXPECT_GE(packed.bytes(), sample_convolution().weights.bytes());
    const Sample second = sample(8);
    Bits dst;
    Arguments arguments = second.arguments(dst);
    arguments.weights = packed;
    second.plan.run(arguments);
    EXPECT_TRUE(dst == second.run());
}

// Weights of one size in bytes, which only the format tells apart.
TEST(Packed, FormatsDifferWithShapeTypeAndGroups) {
    std::vector<MakePlan> problems;
    for (const Dims& weights : {Dims{32, 32, 3, 3}, Dims{64, 16, 3, 3}, Dims{32, 32, 1, 9}}) {
        for (const Index groups : {1, 2}) {
            problems.push_back(planner(
                Convolution{.src = Tensor::channels_last(f32, {1, groups * weights[1], 9, 9}),
                            .weights = Tensor::dense(f32, weights),
                            .groups = groups}));
        }
    }
    for (const auto& [src, weights] : {std::pair{f32, f32}, std::pair{u8, s8}}) {
        for (const Dims& shape : {Dims{32, 288}, Dims{288, 32}, Dims{2, 144, 32}}) {
            problems.push_back(planner(Matmul{.src = Tensor::dense(src, {shape[shape.size() - 2]}),
                                              .weights = Tensor::dense(weights, shape)}));
        }
    }
    std::set<std::string> seen;
    for (const MakePlan& problem : problems) {
        std::set<std::string> own;
        for (const Plan& each : every_plan(problem, test_targets().front())) {
            own.insert(each.weights_format().to_string());
        }
        for (const std::string& format : own) EXPECT_TRUE(seen.insert(format).second) << format;
    }
}

TEST(Packed, AFormatThatNoStrategyReadsIsRefused) {
    const WeightsFormat format = plan(linear(1)).weights_format();
    expect_error([&] { return plan(sample_convolution(), {.weights_format = format}); },
                 "it cannot read the given weights_format", unsupported);

    Convolution convolution = sample_convolution();
    convolution.algorithm = Algorithm::winograd;
    const WeightsFormat transformed = plan(convolution).weights_format();
    convolution.algorithm = Algorithm::direct;
    expect_error([&] { return plan(convolution, {.weights_format = transformed}); },
                 "it cannot read the given weights_format", unsupported);
}

// Formats of different targets may be equal, but only if the arrangements are.
TEST(Packed, OfAnotherTargetIsReadRightlyOrRefused) {
    for (const std::string& packing_target : test_targets()) {
        for (const std::string& target : test_targets()) {
            const Sample reader(plan(linear(3), {.target = target}), true);
            const Packed packed =
                plan(linear(3), {.target = packing_target}).pack(reader.weights.data());
            Bits dst;
            Arguments arguments = reader.arguments(dst);
            arguments.weights = packed;
            if (packed.format() == reader.plan.weights_format()) {
                reader.plan.run(arguments);
                EXPECT_TRUE(dst == reader.run()) << packing_target << " for " << target;
            } else {
                expect_error([&] { reader.plan.run(arguments); }, "weights are packed as");
            }
        }
    }
}

}  // namespace
}  // namespace lanewise::test
