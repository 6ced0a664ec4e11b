#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "support/scratch.hpp"

namespace lanewise::test {
namespace {

namespace fs = std::filesystem;

using Lines = std::vector<std::string>;

Lines lines_of(const fs::path& path) {
    Lines lines;
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) lines.push_back(line);
    return lines;
}

// Starts probe/main.cpp in a folder of its own.
class Environment : public testing::Test {
protected:
    void start(const std::string& variables) {
        const fs::path probe =
            fs::read_symlink("/proc/self/exe").replace_filename("environment_probe");
        const std::string command =
            "cd '" + folder.string() + "' && env -u LANEWISE_TARGET -u LANEWISE_CACHE_BYTES " +
            "-u LANEWISE_DUMP -u LANEWISE_PERF -u LANEWISE_VERBOSE " + variables +
            " " LANEWISE_EMULATOR " '" + probe.string() + "' >out 2>err";
        ASSERT_EQ(std::system(command.c_str()), 0) << command;
    }

    [[nodiscard]] Lines values(const std::string& key) const {
        Lines found;
        for (const std::string& line : lines_of(folder / "out")) {
            if (line.starts_with(key + "=")) found.push_back(line.substr(key.size() + 1));
        }
        return found;
    }

    [[nodiscard]] std::string value(const std::string& key) const {
        const Lines found = values(key);
        return found.empty() ? "" : found.front();
    }

    [[nodiscard]] Lines errors() const { return lines_of(folder / "err"); }
    [[nodiscard]] fs::path perf_map() const { return "/tmp/perf-" + value("pid") + ".map"; }

    Scratch scratch;
    fs::path folder = scratch.path();
};

TEST_F(Environment, ByDefaultNothingIsPrintedOrWritten) {
    for (const char* variables : {"", "LANEWISE_VERBOSE=0 LANEWISE_PERF=0 LANEWISE_TARGET="}) {
        start(variables);
        EXPECT_EQ(value("result"), "25");
        EXPECT_EQ(value("capacity"), std::to_string(32 << 20));
        EXPECT_EQ(errors(), Lines{});
        EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 2);
        EXPECT_FALSE(fs::exists(perf_map()));
    }
}

// As the destructor of a program's global object may.
TEST_F(Environment, PlansAndRunsWhileTheProcessExits) {
    for (const std::string target : {"", "interpreter"}) {
        start("PROBE_AT_EXIT=1 MALLOC_PERTURB_=165 LANEWISE_TARGET=" + target);
        EXPECT_EQ(values("result"), (Lines{"25", "25"}));
    }
}

TEST_F(Environment, VerbosePrintsEachPlanPackAndRun) {
    start("LANEWISE_VERBOSE=1");
    const Lines lines = errors();
    const Lines events = {"plan", "pack", "run"};
    ASSERT_EQ(lines.size(), events.size());
    for (std::size_t i = 0; i < lines.size(); ++i) {
        const std::string& line = lines[i];
        EXPECT_TRUE(
            line.starts_with("lanewise: " + events[i] +
                             " | matmul: src f32 (1, 2), weights f32 (2, 1), dst f32 (1, 1)"))
            << line;
        EXPECT_TRUE(contains(line, " | " + value("strategy") + " on " + value("target") + " | "));
        EXPECT_GT(std::stod(line.substr(line.rfind('|') + 1)), 0) << line;
        EXPECT_TRUE(line.ends_with(" us")) << line;
    }
}

TEST_F(Environment, DumpWritesEachKernel) {
    start("LANEWISE_DUMP=new/kernels");
    std::size_t listings = 0;
    std::size_t binaries = 0;
    for (const auto& file : fs::directory_iterator(folder / "new/kernels")) {
        EXPECT_GT(file.file_size(), 0U) << file;
        EXPECT_TRUE(file.path().filename().string().starts_with(value("target"))) << file;
        listings += file.path().extension() == ".ir" ? 1 : 0;
        binaries += file.path().extension() == ".bin" ? 1 : 0;
    }
    EXPECT_GT(listings, 0U);
    EXPECT_EQ(listings, values("kernel").size());
    EXPECT_EQ(binaries, value("target") == "interpreter" ? 0 : listings);
}

TEST_F(Environment, ADumpThatCannotBeWrittenStopsNothing) {
    start("LANEWISE_DUMP=out/not-a-folder");
    EXPECT_EQ(value("result"), "25");
    EXPECT_EQ(errors(), Lines{});
}

TEST_F(Environment, PerfGetsTheAddressSizeAndNameOfEachKernel) {
    start("LANEWISE_PERF=1");
    if (value("target") == "interpreter") GTEST_SKIP() << "there is no machine code";
    Lines names;
    for (const std::string& line : lines_of(perf_map())) {
        std::istringstream fields(line);
        std::uintptr_t address = 0;
        std::size_t size = 0;
        fields >> std::hex >> address >> size >> std::ws;
        EXPECT_TRUE(address > 0 && size > 0) << line;
        std::getline(fields, names.emplace_back());
    }
    fs::remove(perf_map());
    Lines wanted = values("kernel");
    for (std::string& name : wanted) name.insert(0, "lanewise ");
    EXPECT_FALSE(names.empty());
    EXPECT_EQ(names, wanted);
}

TEST_F(Environment, TargetChoosesTheDefault) {
    start("");
    const Lines names = values("runnable");
    ASSERT_FALSE(names.empty());
    EXPECT_EQ(value("target"), names.front());
    for (const std::string& name : names) {
        start("LANEWISE_TARGET=" + name);
        EXPECT_EQ(value("target"), name);
        EXPECT_EQ(value("default_target"), name);
        EXPECT_EQ(value("result"), "25");
    }
}

TEST_F(Environment, AnUnknownTargetIsAnError) {
    start("LANEWISE_TARGET=z80");
    EXPECT_TRUE(value("error").starts_with(
        "target: \"z80\" (from LANEWISE_TARGET) is unknown; the targets are "))
        << value("error");
}

TEST_F(Environment, CacheBytesCapsTheCache) {
    start("LANEWISE_CACHE_BYTES=1000000");
    EXPECT_EQ(value("capacity"), "1000000");
    EXPECT_NE(value("cached"), "0");
    start("LANEWISE_CACHE_BYTES=0");
    EXPECT_EQ(value("cached"), "0");
    EXPECT_EQ(value("result"), "25");
}

TEST_F(Environment, CacheBytesMustBeANumber) {
    for (const std::string bytes : {"32M", "-1", "1.5", "99999999999999999999999"}) {
        start("LANEWISE_CACHE_BYTES=" + bytes);
        EXPECT_EQ(value("error"),
                  "LANEWISE_CACHE_BYTES: '" + bytes + "' is not a whole number of bytes");
    }
}

}  // namespace
}  // namespace lanewise::test
