#include <sys/wait.h>

#include <nlohmann/json.hpp>

#include "lanewise/machine.hpp"
#include "support/scratch.hpp"

namespace lanewise::test {
namespace {

struct Outcome {
    int status = 0;
    std::string out;
    std::string err;
};

// Runs the lanewise command. The shell splits both arguments into words.
Outcome run(const std::string& arguments, const std::string& environment = {}) {
    const Scratch scratch;
    const std::string command = environment + " '" LANEWISE_COMMAND "' " + arguments + " >'" +
                                scratch.path() + "/out' 2>'" + scratch.path() + "/err'";
    const int status = std::system(command.c_str());
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, scratch.read("out"), scratch.read("err")};
}

std::string output_of(const std::string& arguments) {
    const Outcome outcome = run(arguments);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
}

void expect_failure(const Outcome& outcome, int status, std::string_view message) {
    EXPECT_EQ(outcome.status, status) << message;
    EXPECT_EQ(outcome.out, "");
    EXPECT_TRUE(contains(outcome.err, message));
}

TEST(Command, ShowsItsVersionAndUsage) {
    EXPECT_EQ(output_of("--version"), "lanewise " + std::string(version()) + "\n");
    EXPECT_TRUE(contains(output_of("bench --help"), "matmul m=128"));
    expect_failure(run(""), 2, "explain");
    expect_failure(run("bench --threads 0 softmax dims=4"), 2, "expected a number above 0");
}

TEST(Command, InfoDescribesTheMachine) {
    const Machine host = machine();
    const auto info = nlohmann::json::parse(output_of("info --threads 1 --json"));
    EXPECT_EQ(info.at("cpu").get<std::string>(), host.cpu);
    EXPECT_EQ(info.at("l2_bytes").get<std::size_t>(), host.l2_bytes);
    EXPECT_EQ(info.at("targets").size(), host.targets.size());
    for (const char* peak : {"f32_flops", "l1_bandwidth", "l3_bandwidth", "memory_bandwidth"}) {
        EXPECT_GT(info.at("peaks").at(0).at(peak).get<double>(), 0) << peak;
    }

    const std::string table = output_of("info --threads 1");
    EXPECT_TRUE(contains(table, "runs; the default"));
    EXPECT_TRUE(contains(table, "xe-hpc"));
    EXPECT_TRUE(contains(table, "Peaks of " + host.default_target));
}

TEST(Command, ExplainsAPlanForEveryTarget) {
    for (const TargetInfo& target : machine().targets) {
        const std::string text =
            output_of("explain matmul m=32 n=64 k=64 --ir --target " + target.name);
        EXPECT_TRUE(contains(text, "# matmul m=32 n=64 k=64\n"));
        EXPECT_TRUE(contains(text, "target: " + target.name + "\n"));
        EXPECT_TRUE(contains(text, "\nIR of "));
    }
}

TEST(Command, ExplainsAPlanForAGpuThatIsNotThere) {
    const std::string explain = "explain matmul m=256 n=256 k=256 dt=bf16 --device ";
    const std::string text = output_of(explain + "xe-hpc");
    for (const char* part : {"2-D block load", "registers:", "\nIR of ", "matrix_mad_k16("}) {
        EXPECT_TRUE(contains(text, part));
    }
    EXPECT_EQ(output_of(explain + "sm_80 --brief").find("IR of"), std::string::npos);
    expect_failure(run(explain + "h100"), 1, "'h100' is none of cuda:N, opencl:N");
    expect_failure(run(explain + "sm_80 --asm"), 1, "are for the CPU");
    expect_failure(run("bench softmax dims=8 --device sm_80"), 1, "sm_80 is only a table");
}

TEST(Command, DisassemblesForBothArchitectures) {
    const std::string explain = "explain 'matmul m=32 n=64 k=64' --asm --target ";
    EXPECT_TRUE(contains(output_of(explain + "avx2"), ":\tvfmadd231ps ymm"));
    EXPECT_TRUE(contains(output_of(explain + "neon"), ":\tfmla\tv"));
    expect_failure(run(explain + "neon", "PATH=/nowhere"), 1, "binutils-aarch64-linux-gnu");
    expect_failure(run(explain + "interpreter"), 1, "has no machine code");
}

TEST(Command, BenchTimesEveryOperator) {
    const Scratch scratch;
    const std::string path = scratch.write("all.txt", R"(
        conv ic=8 oc=8 in=6x6 k=3 post=add,relu count=3
        matmul m=4 n=5 k=6 dt=int8
        matmul b=2 m=4 n=5 k=6 tb=1
        pool c=3 in=5x5 k=2 stride=2 ceil=1
        softmax dims=3x4
        reorder dims=1x3x4x4 from=nchw8c to=nhwc to_dt=s8)");
    const Outcome outcome = run("bench '" + path + "' --threads 2 --seconds 0.01 --json");
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_TRUE(contains(outcome.err, "[6/6] reorder"));

    const auto workload = nlohmann::json::parse(outcome.out).at("workloads").at(0);
    const auto& problems = workload.at("problems");
    ASSERT_EQ(problems.size(), 6U);
    EXPECT_EQ(problems[2].at("operations").get<double>(), 2 * 2 * 4 * 5 * 6);
    EXPECT_TRUE(problems[1].at("roofline_share").is_null());
    EXPECT_GT(problems[4].at("roofline_share").get<double>(), 0);
    EXPECT_EQ(problems[4].at("bound").get<std::string>(), "L1");

    double total = 0;
    for (const auto& problem : problems) {
        total += problem.at("count").get<double>() * problem.at("seconds").get<double>();
    }
    EXPECT_DOUBLE_EQ(workload.at("seconds").get<double>(), total);
}

TEST(Command, BenchPrintsATable) {
    const std::string table = output_of("bench matmul m=64 n=64 k=64 --threads 1 --seconds 0.01");
    EXPECT_TRUE(contains(table, "\nmatmul m=64 n=64 k=64  "));
    EXPECT_TRUE(contains(table, "% of "));
}

TEST(Command, FailsBeforeItPrints) {
    const Scratch scratch;
    const std::string path = scratch.write("bad.txt", "softmax dims=4\nsoftmax dims=4 axis=3\n");
    expect_failure(run("bench '" + path + "'"), 1, "bad.txt:2: softmax: ");
    expect_failure(run("explain '" + path + "'"), 1, "bad.txt:2: softmax: ");
    expect_failure(run("bench softmax dims=1000000x1000000x1000"), 1, "but this machine has");
    expect_failure(run("explain softmax dims=4 --target avx52"), 1, "did you mean 'avx512'?");
    expect_failure(run("explain softmax dims=4 --strategy magic"), 1, "magic");
    expect_failure(run("info", "LANEWISE_TARGET=magic"), 1, "magic");

    for (const TargetInfo& target : machine().targets) {
        if (target.runnable) continue;
        expect_failure(run("bench softmax dims=4 --target " + target.name), 1, "cannot run");
    }
}

}  // namespace
}  // namespace lanewise::test
