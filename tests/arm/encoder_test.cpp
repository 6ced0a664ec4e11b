#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "core/fail.hpp"
#include "cpu/jit/arm/instructions.hpp"
#include "support/random.hpp"

namespace lanewise::jit::arm {
namespace {

constexpr int samples_per_row = 200;

struct Sample {
    std::string assembly;
    std::uint32_t word = 0;
};

// Either end of the field's range, or any value in it.
Index draw(test::Random& random, const Field& field) {
    const Index step = std::abs(field.step);
    const Index any = step * random.between(field.least / step, field.most / step);
    return random.chance(0.2) ? random.pick({field.least, field.most}) : any;
}

Sample draw(test::Random& random, const Encoding& row) {
    std::array<Index, 4> values{};
    const std::size_t count = row.operands().size();
    for (std::size_t i = 0; i < count; ++i) values.at(i) = draw(random, row.fields.at(i));

    const auto [a, b, c, d] = values;
    std::string assembly =
        format_text({row.syntax.data(), row.syntax.size()}, fmt::make_format_args(a, b, c, d));
    for (std::size_t at = 0; (at = assembly.find("x31")) != std::string::npos;) {
        assembly.replace(at, 3, "sp");
    }
    return {assembly, row.encode(std::span(values).first(count))};
}

// One word for each sample, or none if binutils failed, which prints why. Its warnings are off:
// they are about sequences, such as what follows a movprfx, and the samples form none.
std::vector<std::uint32_t> assemble(const std::vector<Sample>& samples) {
    const auto folder = std::filesystem::path(testing::TempDir()) / text("encoder-{}", getpid());
    std::filesystem::create_directories(folder);
    std::ofstream source(folder / "all.s");
    for (const Sample& sample : samples) source << sample.assembly << '\n';
    source.close();

    const std::string command = text(
        "cd '{}' && aarch64-linux-gnu-as --no-warn -march=armv8.6-a+sve+fp16fml all.s -o all.o && "
        "aarch64-linux-gnu-objcopy -O binary -j .text all.o all.bin",
        folder.string());
    std::vector<std::uint32_t> words;
    if (std::system(command.c_str()) == 0) {
        words.resize(std::filesystem::file_size(folder / "all.bin") / 4);
        std::ifstream(folder / "all.bin", std::ios::binary)
            .read(reinterpret_cast<char*>(words.data()), 4 * std::ssize(words));
    }
    std::filesystem::remove_all(folder);
    return words;
}

TEST(Encoder, EveryRowAgreesWithBinutils) {
    if (std::system("command -v aarch64-linux-gnu-as >/dev/null") != 0) {
        GTEST_SKIP() << "there is no aarch64-linux-gnu-as; ./dev test arm installs it";
    }
    test::Random random(1);
    std::vector<Sample> samples;
    for (const Encoding& row : table::rows) {
        for (int i = 0; i < samples_per_row; ++i) samples.push_back(draw(random, row));
    }

    const std::vector<std::uint32_t> words = assemble(samples);
    ASSERT_EQ(words.size(), samples.size());
    for (std::size_t i = 0; i < samples.size(); ++i) {
        if (words[i] == samples[i].word) continue;
        ADD_FAILURE() << text("{} is {:08x}, but we encode {:08x}", samples[i].assembly, words[i],
                              samples[i].word);
        i += samples_per_row - 1 - i % samples_per_row;  // One report a row is enough.
    }
}

TEST(Encoder, RefusesWhatDoesNotFit) {
    const Encoding& load = Form("ldr q{}, [x{}, #{}]").encoding();
    const auto encode = [&](std::initializer_list<Index> values) { return load.encode(values); };
    EXPECT_NO_THROW(encode({31, 31, 65520}));
    EXPECT_THROW(encode({0, 0, 65536}), Error);
    EXPECT_THROW(encode({0, 0, -16}), Error);
    EXPECT_THROW(encode({0, 0, 8}), Error);
    EXPECT_THROW(encode({-1, 0, 0}), Error);
    EXPECT_THROW(encode({0, 0}), Error);
}

}  // namespace
}  // namespace lanewise::jit::arm
