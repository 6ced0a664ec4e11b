#include "commands.hpp"
#include "common/command_line.hpp"

namespace lanewise::cli {
namespace {

constexpr const char* problem_help =
    R"(A problem is an operator with its keys, as one word or several:
  conv ic=64 oc=128 in=56x56 k=3 stride=2 pad=1 post=relu
  matmul m=128 k=768 n=3072
  pool c=64 in=112x112 k=3 stride=2 pad=1 alg=max
  softmax dims=12x197x197 axis=2
  reorder dims=1x64x56x56 from=nchw to=nhwc
A file has one problem a line. A key=value after it applies to all its lines.)";

void add_problems(Command command, Options& options) {
    command.words("problems", options.arguments, "Problems, files of problems, and key=value");
    command.option("--strategy", options.plan.strategy, "Forces a strategy that explain lists");
    command.option("--device", options.device, "A GPU, or the table of one, that info lists");
    command.footer(problem_help);
}

void add_measurement(Command command, Options& options) {
    command.option("--threads", options.threads, "By default as many as OpenMP uses");
    command.flag("--json", options.json, "Prints JSON in place of a table");
}

void declare(Command program, Options& options) {
    const auto subcommand = [&](const char* name, void (*body)(const Options&), const char* help) {
        const Command command = program.subcommand(name, help);
        command.option("--target", options.plan.target, "An instruction set that info lists");
        command.action([body, &options] { body(options); });
        return command;
    };

    add_measurement(
        subcommand("info", info, "Shows the CPU, the targets, the GPUs and the measured peaks"),
        options);

    const Command explaining = subcommand("explain", explain, "Shows how a problem is planned");
    add_problems(explaining, options);
    explaining.flag("--ir", options.ir, "Also shows each kernel's IR");
    explaining.flag("--asm", options.assembly, "Also disassembles each kernel; needs objdump");
    explaining.flag("--brief", options.brief, "With --device, leaves out the IR and the source");

    const Command timing = subcommand("bench", bench, "Times problems against the roofline");
    add_problems(timing, options);
    add_measurement(timing, options);
    timing.option("--seconds", options.seconds, "The time to spend on a problem; 0.25");
}

}  // namespace
}  // namespace lanewise::cli

int main(int argc, char** argv) {
    using namespace lanewise::cli;
    Options options;
    return run_program("lanewise", "Inspects and times Lanewise's operators.", argc, argv,
                       [&](Command program) { declare(program, options); });
}
