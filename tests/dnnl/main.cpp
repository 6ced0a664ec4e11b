// Runs the same seeded problems on two libraries called libdnnl.so.3. The library path says which:
//
//   dnnl_tests record | LD_LIBRARY_PATH=build/release/lib/dnnl dnnl_tests compare
//
// Both take FAMILY or FAMILY:SEED, to run only that. For a second opinion, `reference` in place of
// `record` has oneDNN run its reference code.

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <stdexcept>

#include "case.hpp"

namespace lanewise::test {
namespace {

struct Entry {
    std::string_view name;
    Family* run;
    Index cases;

    // What must have been compared, so that two libraries which decline everything do not pass.
    Index least_results;
    Index least_facts;
};

constexpr Entry families[] = {
    {"format_tag", format_tag, dnnl_format_tag_last, 0, 30000},
    {"derived_descriptor", derived_descriptor, 2000, 0, 30000},
    {"handles", handles, 1, 0, 60},
    {"wrong_arguments", wrong_arguments, 1, 0, 55},
    {"reorder", reorder, 600, 500, 0},
    {"convolution", convolution, 400, 600, 0},
    {"deconvolution", deconvolution, 150, 220, 0},
    {"inner_product", inner_product, 200, 280, 0},
    {"matmul", matmul, 450, 340, 0},
    {"weight_only_matmul", weight_only_matmul, 150, 100, 0},
    {"float_gemm", float_gemm, 150, 150, 0},
    {"integer_gemm", integer_gemm, 150, 150, 0},
    {"microkernel", microkernel, 200, 200, 0},
    {"eltwise", eltwise, 400, 400, 0},
    {"binary", binary, 300, 200, 0},
    {"prelu", prelu, 120, 150, 0},
    {"concat", concat, 150, 100, 0},
    {"sum", sum, 120, 80, 0},
    {"shuffle", shuffle, 100, 100, 0},
    {"softmax", softmax, 200, 200, 0},
    {"pooling", pooling, 300, 300, 0},
    {"resampling", resampling, 200, 200, 0},
    {"response_norm", response_norm, 100, 100, 0},
    {"reduction", reduction, 200, 130, 0},
    {"batch_norm", batch_norm, 200, 300, 0},
    {"group_norm", group_norm, 150, 200, 0},
    {"layer_norm", layer_norm, 200, 300, 0},
    {"network", network, 6, 36, 0},
    {"differences", differences, 1, 5, 0},
};

const Case* running = nullptr;

void report_crash(int signal) {
    if (running != nullptr) {
        for (const std::string_view part :
             {std::string_view("crashed in"), std::string_view(running->description), {"\n", 1}}) {
            if (write(STDERR_FILENO, part.data(), part.size()) < 0) break;
        }
    }
    std::signal(signal, SIG_DFL);
    std::raise(signal);
}

// Standard output, kept apart from the errors that oneDNN prints there.
std::FILE* recording_file() {
    static std::FILE* const file = [] {
        std::FILE* kept = fdopen(dup(STDOUT_FILENO), "w");
        if (kept == nullptr || std::freopen("/dev/null", "w", stdout) == nullptr) {
            throw std::runtime_error("there is no standard output");
        }
        return kept;
    }();
    return file;
}

template <class Sequence>
void put(const Sequence& sequence) {
    const std::size_t size = sequence.size();
    std::fwrite(&size, sizeof size, 1, recording_file());
    std::fwrite(sequence.data(), sizeof sequence[0], size, recording_file());
}

template <class Sequence>
Sequence take() {
    std::size_t size = 0;
    if (std::fread(&size, sizeof size, 1, stdin) == 1) {
        Sequence sequence(size, 0);
        if (std::fread(sequence.data(), sizeof sequence[0], size, stdin) == size) return sequence;
    }
    throw std::runtime_error("the recording ends too soon");
}

std::string library_path() {
    Dl_info found{};
    dladdr(dlsym(RTLD_DEFAULT, "dnnl_version"), &found);
    return found.dli_fname;
}

bool is_chosen(std::string_view choice, const Entry& family, Index seed) {
    return choice.empty() || choice == family.name ||
           choice == fmt::format("{}:{}", family.name, seed);
}

Case run_case(const Entry& family, Index seed, Transcript& transcript, bool recording) {
    Case test(seed, transcript, recording);
    test.note(fmt::format("{}:{}", family.name, seed));
    running = &test;
    try {
        family.run(test);
    } catch (const Case::Restart&) {
        test.declined = true;
    } catch (const std::exception& error) {
        test.faults.push_back({"exception", error.what()});
    }
    running = nullptr;
    return test;
}

bool record(std::string_view choice, bool simplified) {
    bool passed = true;
    put(library_path());
    for (Index number = 0; const Entry& family : families) {
        for (Index seed = 0; seed < family.cases; ++seed) {
            if (!is_chosen(choice, family, seed)) continue;
            Transcript transcript{.entries = {}, .simplified = simplified};
            Case test = run_case(family, seed, transcript, true);
            // Only the families that compute are simplified.
            if (test.declined && family.least_results > 0) {
                transcript = {.entries = {}, .simplified = true};
                test.faults = run_case(family, seed, transcript, true).faults;
            }
            for (const auto& [name, detail] : test.faults) {
                fmt::print(stderr, "on oneDNN,{}\n    {}: {}\n", test.description, name, detail);
                passed = false;
            }
            put(Dims{number, seed, transcript.simplified ? 1 : 0, std::ssize(transcript.entries)});
            for (const auto& [name, values] : transcript.entries) {
                put(name);
                put(values);
            }
        }
        ++number;
    }
    put(Dims{});
    return passed;
}

struct Tally {
    Index cases = 0;
    Index failed = 0;
    Index declined = 0;
    Index results = 0;
    Index elements = 0;
    Index facts = 0;
    std::map<std::string, int> faults;

    void add(const Case& test) {
        ++cases;
        failed += test.faults.empty() ? 0 : 1;
        declined += test.declined ? 1 : 0;
        results += test.results;
        elements += test.elements;
        facts += test.facts;
        constexpr int shown_of_a_kind = 3;
        for (bool described = false; const auto& [name, detail] : test.faults) {
            if (++faults[name] > shown_of_a_kind) continue;
            if (!std::exchange(described, true)) fmt::print("FAILED{}\n", test.description);
            fmt::print("    {}: {}\n", name, detail);
        }
        std::fflush(stdout);
    }
};

bool compare(std::string_view choice) {
    bool passed = take<std::string>() != library_path();
    if (!passed) fmt::print("FAILED: both runs have loaded {}\n", library_path());

    std::vector<Tally> tallies(std::size(families));
    for (Dims head = take<Dims>(); !head.empty(); head = take<Dims>()) {
        Transcript transcript{.entries = {}, .simplified = head[2] != 0};
        for (Index entry = 0; entry < head[3]; ++entry) {
            const auto name = take<std::string>();
            transcript.entries[name] = take<Values>();
        }
        if (!is_chosen(choice, families[head[0]], head[1])) continue;
        tallies[head[0]].add(run_case(families[head[0]], head[1], transcript, false));
    }

    constexpr std::string_view row = "{:<20}{:>7}{:>8}{:>10}{:>9}{:>10}{:>13}{}\n";
    fmt::print(row, "", "cases", "failed", "declined", "tensors", "elements", "other facts", "");
    for (std::size_t i = 0; i < tallies.size(); ++i) {
        const Entry& family = families[i];
        const Tally& tally = tallies[i];
        const bool is_whole = choice.empty() || choice == family.name;
        if (!is_whole && tally.cases == 0) continue;
        const bool too_few =
            is_whole && (tally.results < family.least_results || tally.facts < family.least_facts);
        fmt::print(row, family.name, tally.cases, tally.failed, tally.declined, tally.results,
                   tally.elements, tally.facts, too_few ? "  FAILED: too little compared" : "");
        passed &= tally.failed == 0 && !too_few;
    }
    return passed && std::ranges::any_of(tallies, &Tally::cases);
}

}  // namespace
}  // namespace lanewise::test

int main(int argc, char** argv) try {
    using namespace lanewise::test;
    for (const int signal : {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL}) {
        std::signal(signal, report_crash);
    }
    const std::string_view mode = argc > 1 ? argv[1] : "";
    const std::string_view choice = argc > 2 ? argv[2] : "";
    if (mode == "record" || mode == "reference") return record(choice, mode != "record") ? 0 : 1;
    if (mode == "compare") return compare(choice) ? 0 : 1;
    if (mode != "probe")
        throw std::runtime_error("usage: record|reference|compare [FAMILY[:SEED]], or probe");
    probe();
    return 0;
} catch (const std::exception& error) {
    fmt::print(stderr, "dnnl_tests: {}\n", error.what());
    return 1;
}
