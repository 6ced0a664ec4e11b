#include "support/reproducer.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <string_view>

#include "support/settings.hpp"

namespace lanewise::test {
namespace {

constexpr std::array<int, 5> fatal_signals = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};

std::array<struct sigaction, NSIG> previous_actions;
std::string_view running;

// Returning repeats the fault, which then reaches the handler from before, such as a sanitizer's.
void report_crash(int signal) {
    for (const std::string_view part : {std::string_view("\ncrashed | "), running, {"\n"}}) {
        if (write(STDERR_FILENO, part.data(), part.size()) < 0) break;
    }
    sigaction(signal, &previous_actions[signal], nullptr);
}

}  // namespace

Reproducer::Reproducer(std::optional<std::uint64_t> seed) {
    const testing::TestInfo* test = testing::UnitTest::GetInstance()->current_test_info();
    if (seed) command_ = "LANEWISE_TEST_SEED=" + std::to_string(*seed) + " ";
    command_ += std::string(program_invocation_name) +
                " --gtest_filter=" + test->test_suite_name() + "." + test->name();

    test_targets();  // Detects the CPU, which under tests/newer_cpu faults on purpose.
    struct sigaction action = {};
    action.sa_handler = report_crash;
    for (const int signal : fatal_signals) sigaction(signal, &action, &previous_actions[signal]);

    // A handler of illegal instructions emulates them: see tests/newer_cpu.
    const struct sigaction& illegal = previous_actions[SIGILL];
    if (illegal.sa_handler != SIG_DFL) sigaction(SIGILL, &illegal, nullptr);
}

Reproducer::~Reproducer() {
    for (const int signal : fatal_signals) sigaction(signal, &previous_actions[signal], nullptr);
    running = {};
}

void Reproducer::now_running(const std::string& description, const std::string& target) {
    line_ = description + " | rerun: LANEWISE_TEST_TARGETS=" + target + " " + command_;
    running = line_;
}

void Reproducer::fail(const std::string& fault) const { ADD_FAILURE() << fault << " | " << line_; }

}  // namespace lanewise::test
