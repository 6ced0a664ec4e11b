#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "gpu/cuda/api.hpp"
#include "gpu/cuda/emitter.hpp"
#include "gpu/folding_kernel.hpp"
#include "lanewise/gpu.hpp"

// What Intel's and NVIDIA's compilers make of the kernels. Neither needs a GPU.
namespace lanewise::test {
namespace {

namespace fs = std::filesystem;
using Lines = std::vector<std::string>;

bool has(const std::string& line, std::string_view word) {
    return line.find(word) != std::string::npos;
}

std::ptrdiff_t count(const Lines& lines, std::string_view word) {
    return std::ranges::count_if(lines, [&](const std::string& line) { return has(line, word); });
}

// A folder for the compilers' files.
class Toolchain : public testing::Test {
protected:
    void SetUp() override { fs::create_directory(folder_); }
    void TearDown() override { fs::remove_all(folder_); }

    static bool is_installed(const std::string& program) {
        return std::system(("command -v " + program + " >/dev/null").c_str()) == 0;
    }

    // What the command prints.
    [[nodiscard]] Lines run(const std::string& command, const std::string& input) const {
        std::ofstream(folder_ / "input", std::ios::binary) << input;
        const int status = std::system(
            ("cd '" + folder_.string() + "' && (" + command + ") >output 2>&1").c_str());
        std::ifstream file(folder_ / "output");
        Lines lines;
        for (std::string line; std::getline(file, line);) lines.push_back(line);
        EXPECT_EQ(status, 0) << command << '\n' << testing::PrintToString(lines);
        return lines;
    }

private:
    fs::path folder_ =
        fs::temp_directory_path() / ("lanewise-toolchain-" + std::to_string(getpid()));
};

const Matmul& matmul() {
    static const Matmul operation{.src = Tensor::dense(bf16, {4096, 4096}),
                                  .weights = Tensor::dense(bf16, {4096, 4096})};
    return operation;
}

const Convolution& convolution() {
    static const Convolution operation{.src = Tensor::channels_last(bf16, {64, 128, 28, 28}),
                                       .weights = Tensor::channels_last(bf16, {128, 128, 3, 3}),
                                       .padding = {1},
                                       .epilogue = {bias(), relu()}};
    return operation;
}

// The kernel that multiplies.
template <class Operator>
gpu::KernelListing main_kernel(const Operator& operation, const char* table) {
    const auto kernels = gpu::plan(operation, gpu::Device(table)).kernels();
    return std::ranges::max(kernels, {},
                            [](const gpu::KernelListing& each) { return each.source.size(); });
}

// The innermost loop that holds `word`. A loop runs from a line "LABEL:" to a jump that names it.
Lines loop_around(const Lines& lines, std::string_view word) {
    Lines best;
    for (auto start = lines.begin(); start != lines.end(); ++start) {
        if (!start->ends_with(':')) continue;
        const std::string label = start->substr(0, start->size() - 1);
        for (auto line = start + 1; line != lines.end(); ++line) {
            const std::size_t end = line->find(label) + label.size();
            if (!has(*line, label) || std::isalnum((*line)[end]) != 0) continue;
            const Lines body(start, line);
            if (count(body, word) > 0 && (best.empty() || body.size() < best.size())) best = body;
        }
    }
    return best;
}

class IntelToolchain : public Toolchain {
protected:
    void SetUp() override {
        if (!is_installed("ocloc")) GTEST_SKIP() << "there is no ocloc";
        Toolchain::SetUp();
    }

    [[nodiscard]] Lines assembly(const gpu::KernelListing& kernel,
                                 const std::string& device) const {
        return run(
            "rm -rf dump; ocloc compile -file input -device " + device + " -options '" +
                kernel.options +
                "' -output kernel -output_no_suffix && ocloc disasm -q -file kernel -device " +
                device + " -dump dump && cat dump/*.asm",
            kernel.source);
    }

    // A shuffle is a move whose source is addressed through the register a0.
    static Lines checked_loop(const Lines& code) {
        const Lines loop = loop_around(code, "dpas.8x8");
        EXPECT_GE(count(loop, "dpas.8x8"), 8);
        EXPECT_EQ(count(loop, "r[a0"), 0);
        return loop;
    }
};

TEST_F(IntelToolchain, ProductsUseDpasAndBlockMessagesOnDg2) {
    for (const auto& kernel :
         {main_kernel(matmul(), "xe-hpg"), main_kernel(convolution(), "xe-hpg")}) {
        const Lines loop = checked_loop(assembly(kernel, "dg2"));
        EXPECT_GT(count(loop, "block read"), 0);
    }
}

TEST_F(IntelToolchain, ProductsUseDpasAnd2DBlocksOnPvc) {
    for (const auto& kernel : {main_kernel(matmul(), "xe-hpc-builtins"),
                               main_kernel(convolution(), "xe-hpc-builtins")}) {
        EXPECT_GT(count(checked_loop(assembly(kernel, "pvc")), "load_block2d"), 0);
    }
}

// This ocloc is older than the extension, so only its front end can be asked.
TEST_F(IntelToolchain, BlocksOfTheExtensionFitItsPrototypes) {
    const std::string prototypes = R"(
#define SURFACE global void*, int, int, int, int2
#define BLOCKS(shape) \
    void intel_sub_group_2d_block_read_16b_##shape(SURFACE, private ushort*); \
    void intel_sub_group_2d_block_read_transform_16b_##shape(SURFACE, private uint*); \
    void intel_sub_group_2d_block_write_16b_##shape(SURFACE, private ushort*); \
    void intel_sub_group_2d_block_prefetch_16b_##shape(SURFACE);
BLOCKS(8r16x1c) BLOCKS(16r16x1c) BLOCKS(32r16x1c) BLOCKS(8r16x2c) BLOCKS(16r16x2c) BLOCKS(32r16x2c)
void intel_sub_group_2d_block_read_transpose_32b_16r8x1c(SURFACE, private uint*);
)";
    Lines sources;
    for (const auto& kernel :
         {main_kernel(matmul(), "xe-hpc"), main_kernel(convolution(), "xe-hpc")}) {
        const Lines output =
            run("ocloc compile -spv_only -file input -device pvc -options '" + kernel.options + "'",
                prototypes + kernel.source);
        EXPECT_EQ(count(output, "Build succeeded"), 1);
        sources.push_back(kernel.source);
    }
    for (const char* name : {"read_16b", "read_transform", "read_transpose", "write", "prefetch"}) {
        EXPECT_GT(count(sources, std::string("intel_sub_group_2d_block_") + name), 0) << name;
    }
}

class NvidiaToolchain : public Toolchain {
protected:
    void SetUp() override {
        try {
            gpu::opened<gpu::cuda::Nvrtc>();
        } catch (const Error& error) {
            GTEST_SKIP() << error.what();
        }
        if (!is_installed("nvdisasm")) GTEST_SKIP() << "there is no nvdisasm";
        Toolchain::SetUp();
    }

    // A spill is a store to local memory.
    [[nodiscard]] Lines sass_without_spills(const gpu::KernelListing& kernel,
                                            int capability) const {
        const Lines code = run("nvdisasm --print-code input",
                               gpu::cuda::compile_to_cubin(kernel.source, capability));
        EXPECT_GT(count(code, " EXIT"), 0);
        EXPECT_EQ(count(code, " STL") + count(code, " LDL"), 0) << kernel.name;
        return code;
    }
};

TEST_F(NvidiaToolchain, ProductsUseTensorCoresAndAsyncCopies) {
    for (const auto& [table, capability] : {std::pair("sm_80", 80), std::pair("sm_90", 90)}) {
        for (const auto& kernel :
             {main_kernel(matmul(), table), main_kernel(convolution(), table)}) {
            const Lines loop = loop_around(sass_without_spills(kernel, capability), "HMMA");
            EXPECT_GE(count(loop, "HMMA.16816.F32.BF16"), 16);
            EXPECT_GT(count(loop, "LDSM"), 0);
            EXPECT_GT(count(loop, "LDGSTS"), 0);
            EXPECT_EQ(count(loop, "SHFL") + count(loop, "MOVM"), 0);
        }
    }
}

TEST_F(NvidiaToolchain, AtomicsAndPrefetchesCompile) {
    const gpu::Kernel kernel = folding_kernel(*gpu::find_device_table("sm_80"));
    const Lines code = sass_without_spills(
        {.name = kernel.name, .ir = {}, .source = gpu::cuda::emit(kernel), .options = {}}, 80);
    EXPECT_GT(count(code, "RED.E.ADD.F32"), 0);
    EXPECT_GT(count(code, "CCTL.E.PF"), 0);
}

TEST_F(NvidiaToolchain, StreamingKernelsMoveSixteenBytesALane) {
    const Tensor rows = Tensor::dense(bf16, {8192, 1024});
    const Tensor image = Tensor::channels_last(f16, {64, 64, 112, 112});
    const Pooling pooling{.src = image, .window = {3}, .stride = {2}, .padding = {1}};
    for (const auto& kernel :
         {main_kernel(Softmax{rows}, "sm_90"), main_kernel(SrcGradient<Softmax>{{rows}}, "sm_90"),
          main_kernel(pooling, "sm_90"), main_kernel(Reorder{image}, "sm_90"),
          main_kernel(Elementwise{.src = image, .epilogue = {add(image), gelu()}}, "sm_90")}) {
        const Lines code = sass_without_spills(kernel, 90);
        for (const std::string access : {" LDG.E", " STG.E"}) {
            EXPECT_GT(count(code, access), 0) << kernel.name;
            EXPECT_EQ(count(code, access), count(code, access + ".128")) << kernel.name;
        }
    }
}

}  // namespace
}  // namespace lanewise::test
