#include <gtest/gtest.h>

#include <set>

#include "gpu/host.hpp"
#include "gpu/kernels/products.hpp"
#include "support/errors.hpp"
#include "support/products.hpp"
#include "support/vast_memory.hpp"

// The schedule of large products: its tiles, its messages and its offsets.
namespace lanewise::test {
namespace {

template <class Operator>
gpu::Program program_for(const Operator& operation, const gpu::Table& device) {
    return gpu::compile(ops::check(operation), {device});
}

// A device with one compute unit gives a small problem the tiles of a large one.
template <class Operator>
void check_large_tiles(const Operator& operation, const Trial& trial,
                       std::string_view expected = "") {
    const auto problem = ops::check(operation);
    for (gpu::Table device : gpu::device_tables()) {
        if (device.name == "sm_90" || (problem.src.type != f32 && device.name == "opencl"))
            continue;
        device.compute_units = 1;
        Host host;
        if (problem.roles.src == Role::src) host.add(Role::src, trial.src.tensor, trial.src.values);
        if (trial.weights) host.add(Role::weights, trial.weights->tensor, trial.weights->values);
        if (const auto& given = trial.dst_gradient)
            host.add(Role::dst_gradient, given->tensor, given->values);
        host.add(problem.roles.dst, problem.dst);
        const gpu::Program program = gpu::compile(problem, {device});
        SCOPED_TRACE(device.name + ", " + problem.describe() + ": " + program.strategy);
        EXPECT_NE(program.strategy.find(expected), std::string::npos);
        ASSERT_NO_THROW(simulate(program, device, host.simulation()));
        EXPECT_EQ(mismatch(host.read(problem.roles.dst), trial.expected, 1, problem.dst.type), "");
    }
}

void check_matmul(const Tensor& src, const Tensor& weights, std::string_view expected = "") {
    Random random(1);
    const Matmul matmul{.src = src, .weights = weights};
    check_large_tiles(matmul, make_trial(matmul, random), expected);
}

TEST(HeavyGemm, LargeTilesEachWayRound) {
    check_matmul(Tensor::dense(bf16, {120, 200}), Tensor::dense(bf16, {200, 248}));
    check_matmul(Tensor::dense(f16, {72, 128}).transposed(),
                 Tensor::dense(f16, {128, 72}).transposed());
    check_matmul(Tensor::dense(f32, {128, 40}), Tensor::dense(f32, {40, 124}));
}

TEST(HeavyGemm, PacksWhatOnlyNarrowMessagesLoad) {
    check_matmul(Tensor::dense(bf16, {256, 32}), Tensor::dense(bf16, {32, 35}), "pack weights");
}

TEST(HeavyGemm, GathersLongSumsInRegistersAndInChunks) {
    for (const auto& [type, k] : {std::pair{bf16, 4200}, {f32, 17'000}}) {
        const Matmul matmul{
            .src = Tensor::dense(type, {3, k}), .weights = Tensor::dense(type, {k, 3}), .dst = f32};
        const Array src = Array::filled({3, k}, 0.1).rounded_to(type);
        const Array weights = Array::filled({k, 3}, 0.7).rounded_to(type);
        check_large_tiles(matmul, make_trial(matmul, src, weights), type == f32 ? "2 chunks" : "");
    }
}

TEST(HeavyGemm, ChannelsLastConvolutionsInAllDirections) {
    Random random(1);
    for (const Index stride : {1, 2}) {
        const Convolution forward{.src = Tensor::channels_last(bf16, {1, 32, 4, 14 * stride}),
                                  .weights = Tensor::channels_last(bf16, {64, 32, 3, 3}),
                                  .stride = {stride},
                                  .padding = {1}};
        const Array src = Array::random(random, forward.src.shape(), bf16);
        const Array weights = Array::random(random, forward.weights.shape(), bf16);
        const Array dst = Array::random(random, result_shape(forward), bf16);
        const SrcGradient<Convolution> backward{forward};
        const WeightsGradient<Convolution> update{forward};
        check_large_tiles(forward, make_trial(forward, src, weights));
        check_large_tiles(backward, make_trial(backward, dst, weights));
        check_large_tiles(update, make_trial(update, src, dst));
    }
}

// The kinds of instructions and messages in the loop of the kernel that multiplies.
std::set<std::string> in_k_loop(const gpu::Program& program) {
    std::set<std::string> found;
    for (const gpu::Kernel& kernel : program.kernels) {
        int depth = 0;
        for (const gpu::Instruction& each : kernel.instructions) {
            if (each.op == gpu::Op::loop || (each.op == gpu::Op::when && depth > 0)) ++depth;
            if (each.op == gpu::Op::end && depth > 0) --depth;
            if (depth == 0) continue;
            const bool sends = each.op == gpu::Op::message;
            found.insert(sends ? kernel.messages[each.detail].type.to_string()
                               : std::string(name_of(each.op)));
        }
        if (found.contains("matrix")) break;
        found.clear();
    }
    return found;
}

TEST(Gemm, TheBf16LoopHasWideMessagesAndNoShuffle) {
    const Matmul matmul{.src = Tensor::dense(bf16, {4096, 4096}),
                        .weights = Tensor::dense(bf16, {4096, 4096})};
    const Convolution convolution{.src = Tensor::channels_last(bf16, {64, 128, 28, 28}),
                                  .weights = Tensor::dense(bf16, {128, 128, 3, 3}),
                                  .padding = {1}};
    const std::map<std::string, std::vector<std::string>> wanted{
        {"xe-hpg", {"1-D block load 8x4 B"}},
        {"xe-hpc", {"2-D block load plain", "2-D block prefetch"}},
        {"xe-hpc-builtins", {"2-D block load plain 8x16x2"}},
        {"sm_80", {"async copy 16 B", "ldmatrix x4"}},
        {"sm_90", {"async copy 16 B", "ldmatrix x4"}}};
    for (const auto& [name, messages] : wanted) {
        for (const gpu::Program& program :
             {program_for(matmul, table(name)), program_for(convolution, table(name))}) {
            SCOPED_TRACE(name + ": " + program.strategy);
            const std::set<std::string> found = in_k_loop(program);
            const auto has = [&](const std::string& start) {
                return std::ranges::any_of(
                    found, [&](const std::string& each) { return each.starts_with(start); });
            };
            EXPECT_TRUE(has("matrix"));
            EXPECT_FALSE(has("shuffle"));
            EXPECT_FALSE(has("scattered load"));
            for (const std::string& message : messages) EXPECT_TRUE(has(message)) << message;
        }
    }
}

// The lanes of one access to shared memory are served together if no two need one bank twice.
TEST(Gemm, LdmatrixMeetsNoBankConflict) {
    for (const Index length : {16, 32, 64, 256}) {
        gpu::Builder b({table("sm_80")}, "banks", 1, 32);
        const gpu::View view{.buffer = b.shared(bf16, 16 * length),
                             .layout = Layout::dense({16, length}),
                             .shape = {16, length},
                             .index = {gpu::tile_row(), gpu::tile_column()},
                             .swizzle = gpu::Swizzle::for_rows(length, bf16)};
        const auto plan =
            plan_access(b, view, gpu::Operation::load, {gpu::Scope::sub_group, gpu::Consumer::a});
        for (const gpu::PlannedMessage& message : plan.messages) {
            std::set<Index> banks;
            for (Index lane = 0; lane < 32; ++lane) {
                const Index offset =
                    evaluate(message.offset, [&](const gpu::Atom&) { return lane; });
                banks.insert(lane / 8 * 8 + offset / 16 % 8);
            }
            EXPECT_EQ(banks.size(), 32) << length;
        }
    }
}

TEST(Gemm, RowsMayLieMoreThan4GiBApart) {
    constexpr Index pitch = (Index{1} << 29) + 64;
    const Tensor spread = Tensor::strided(bf16, {10, 32}, {pitch, 1});
    const Matmul matmul{.src = spread, .weights = Tensor::dense(bf16, {32, 32}), .dst = spread};
    for (const gpu::Table& device : gpu::device_tables()) {
        const VastMemory src(spread.bytes());
        const VastMemory dst(spread.bytes());
        Host host;
        host.add(Role::weights, matmul.weights, Array::filled({32, 32}, 1));
        for (Index row = 0; row < 10; ++row)
            write_element(src.floats(), row * pitch + row, bf16, 1.0 + row);
        const auto pointer = [&](const gpu::Parameter& each) -> void* {
            if (each.role == Role::weights) return host.simulation().pointer(each);
            return each.role == Role::src ? src.floats() : dst.floats();
        };
        simulate(program_for(matmul, device), device, {pointer});
        for (Index row = 0; row < 10; ++row) {
            EXPECT_EQ(read_element(dst.floats(), row * pitch + 31, bf16), 1 + row) << device.name;
        }
    }
}

TEST(Gemm, RefusesQuantisedProblems) {
    const Matmul matmul{.src = Tensor::dense(u8, {4, 4}), .weights = Tensor::dense(s8, {4, 4})};
    expect_error([&] { return program_for(matmul, table("sm_80")); },
                 "src is u8 and weights are s8, but a GPU takes only floating-point",
                 Error::Kind::unsupported);
}

}  // namespace
}  // namespace lanewise::test
