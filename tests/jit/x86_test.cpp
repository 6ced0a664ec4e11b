// What makes x86-64 code quick or safe without changing its results. These run on any host.

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "core/text.hpp"
#include "jit/harness.hpp"

namespace lanewise::jit {
namespace {

using Bytes = std::vector<std::uint8_t>;

constexpr Reg rbx{3, Bank::scalar};
constexpr Reg rsi{6, Bank::scalar};
constexpr Reg rdi{7, Bank::scalar};
constexpr Reg v0{0, Bank::vector};
constexpr Reg v1{1, Bank::vector};
constexpr Reg v2{2, Bank::vector};

MachineCode lower(const char* name, const std::vector<Instruction>& instructions,
                  Index scratch_bytes = 0) {
    const Target& target = find_target(name);
    return target.backend->lower({.lanes = target.lanes,
                                  .instructions = instructions,
                                  .constants = {},
                                  .tables = {},
                                  .scratch_bytes = scratch_bytes});
}

// Where each occurrence starts.
std::vector<Index> find_all(const Bytes& code, const Bytes& wanted) {
    std::vector<Index> places;
    for (Index at = 0; at + std::ssize(wanted) <= std::ssize(code); ++at) {
        if (std::equal(wanted.begin(), wanted.end(), code.begin() + at)) places.push_back(at);
    }
    return places;
}

TEST(X86, AnF32AtomIsOneBroadcastAndOneFma) {
    const std::vector<Instruction> atom{
        {.op = Op::arguments, .out = rdi},
        {.op = Op::broadcast, .out = v1, .base = rdi, .count = 1},
        {.op = Op::dot, .out = v0, .in = {v0, v1, v2}, .immediate = -1}};
    EXPECT_EQ(lower("avx512", atom).bytes,
              (Bytes{0x62, 0xF2, 0x7D, 0x48, 0x18, 0x0F,                       // vbroadcastss
                     0x62, 0xF2, 0x75, 0x48, 0xB8, 0xC2,                       // vfmadd231ps
                     0xC5, 0xF8, 0x77, 0xC3}));                                // vzeroupper, ret
    EXPECT_EQ(lower("avx2", atom).bytes, (Bytes{0xC4, 0xE2, 0x7D, 0x18, 0x0F,  //
                                                0xC4, 0xE2, 0x75, 0xB8, 0xC2,  //
                                                0xC5, 0xF8, 0x77, 0xC3}));
}

// Few machines run them all, so binutils confirms that they are what they are meant to be.
TEST(X86, DotProductsAgreeWithBinutils) {
    if (std::system("command -v x86_64-linux-gnu-objdump >/dev/null") != 0) {
        GTEST_SKIP() << "there is no x86_64-linux-gnu-objdump; ./dev test cpu installs it";
    }
    const std::string path = testing::TempDir() + text("dot-{}.bin", getpid());
    const auto expect = [&](const char* target, Dot dot, std::array<int, 3> ids,
                            const char* assembly) {
        Instruction product{
            .op = Op::dot, .out = {ids[0], Bank::vector}, .immediate = -1, .dot = dot};
        for (std::size_t i = 0; i < ids.size(); ++i) product.in.at(i) = {ids.at(i), Bank::vector};
        const Bytes code = lower(target, {product}).bytes;
        std::ofstream(path, std::ios::binary)
            .write(reinterpret_cast<const char*>(code.data()), std::ssize(code));
        const std::string command = text(
            "x86_64-linux-gnu-objdump -D -b binary -m i386:x86-64 -M intel '{}' | grep -q '\t{}$'",
            path, assembly);
        EXPECT_EQ(std::system(command.c_str()), 0) << assembly;
    };
    expect("avx512_vnni", Dot::u8_s8, {1, 18, 27}, "vpdpbusd zmm1,zmm18,zmm27");
    expect("avx512_vnni", Dot::s8_u8, {30, 9, 2}, "vpdpbusd zmm30,zmm2,zmm9");
    expect("avx512_bf16", Dot::bf16, {17, 31, 8}, "vdpbf16ps zmm17,zmm31,zmm8");
    expect("avx2_vnni", Dot::u8_s8, {12, 3, 15}, "{vex} vpdpbusd ymm12,ymm3,ymm15");
    expect("avx2_vnni", Dot::s8_u8, {0, 7, 8}, "{vex} vpdpbusd ymm0,ymm8,ymm7");
    std::filesystem::remove(path);
}

TEST(X86, SavesOnlyTheRegistersInUse) {
    EXPECT_EQ(lower("avx2", {{.op = Op::set, .out = rbx}}).bytes,
              (Bytes{0x53, 0x31, 0xDB, 0x5B, 0xC5, 0xF8, 0x77, 0xC3}));  // push, xor, pop
}

TEST(X86, PoolsEachConstantButZeroOnce) {
    const Instruction splat{.op = Op::splat, .out = v0, .immediate = 0x12345678};
    const MachineCode zero = lower("avx512", {{.op = Op::splat, .out = v0}});
    const MachineCode twice = lower("avx512", {splat, splat});
    EXPECT_EQ(zero.bytes.size(), zero.instruction_bytes);
    EXPECT_EQ(find_all(twice.bytes, {0x78, 0x56, 0x34, 0x12}),
              std::vector{round_up(static_cast<Index>(twice.instruction_bytes), 4)});
}

TEST(X86, MasksOfALoopAreLoadedBeforeIt) {
    std::vector<Instruction> instructions;
    for (int count = 9; count <= 15; ++count) {
        if (count == 15) instructions.push_back({.op = Op::loop, .in = {rsi, rdi}});
        instructions.push_back({.op = Op::load, .out = v0, .base = rdi, .count = count});
    }
    instructions.push_back({.op = Op::end_loop, .in = {rsi, rdi}});
    const Bytes code = lower("avx512", instructions).bytes;
    const std::vector<Index> mask_loads = find_all(code, {0xC5, 0xF8, 0x90});
    ASSERT_EQ(mask_loads.size(), 7);
    EXPECT_LT(mask_loads.back(), find_all(code, {0x48, 0x39, 0xFE}).at(0));
}

TEST(X86, LoopsAreAlignedAndTheirJumpsStayInsideABlock) {
    const Instruction filler{.op = Op::scalar_copy, .out = rsi, .in = {rdi}};  // Three bytes.
    for (std::size_t fillers = 0; fillers < 32; ++fillers) {
        std::vector<Instruction> instructions(2 * fillers, filler);
        instructions.insert(instructions.begin() + std::ssize(instructions) / 2,
                            {.op = Op::loop, .in = {rsi, rdi}});
        instructions.push_back({.op = Op::end_loop, .in = {rsi, rdi}});
        const Bytes code = lower("avx2", instructions).bytes;

        // CMP RSI, RDI and a jump take nine bytes, of which the last four are the distance.
        const std::vector<Index> pairs = find_all(code, {0x48, 0x39, 0xFE, 0x0F});
        ASSERT_EQ(pairs.size(), 2);
        for (const Index start : pairs) EXPECT_LT(start % 32 + 9, 32) << fillers;
        std::int32_t distance = 0;
        std::memcpy(&distance, &code.at(pairs[1] + 5), sizeof distance);
        EXPECT_EQ((pairs[1] + 9 + distance) % 32, 0) << fillers;
    }
}

TEST(X86, ALargeFrameTouchesEachPage) {
    const Bytes down_a_page_and_touch{0x48, 0x81, 0xEC, 0x00, 0x10, 0x00,
                                      0x00, 0x48, 0x89, 0x04, 0x24};
    EXPECT_EQ(find_all(lower("avx2", {}, 1000).bytes, down_a_page_and_touch).size(), 0);
    EXPECT_EQ(find_all(lower("avx2", {}, Index{5} * 4096).bytes, down_a_page_and_touch).size(), 5);
}

}  // namespace
}  // namespace lanewise::jit
