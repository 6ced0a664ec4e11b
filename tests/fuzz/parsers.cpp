// Gives the same bytes to each parser of the command and of the examples. A parser may refuse them
// with its own kind of exception, and in no other way. Pixels are left to stb_image.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <cstdlib>

#include "lanewise/error.hpp"
#include "lanewise/softmax.hpp"
#include "resnet50/config.hpp"
#include "resnet50/jpeg.hpp"
#include "resnet50/safetensors.hpp"
#include "support/system.hpp"
#include "workload/statement.hpp"
#include "workload/workload.hpp"

namespace lanewise::fuzz {
namespace {

// The path of a file in memory that holds the bytes, until the next call.
std::string as_file(std::string_view bytes) {
    static const int file = memfd_create("input", 0);
    test::require(ftruncate(file, 0) == 0, "ftruncate");
    test::require(pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes), "pwrite");
    return "/proc/self/fd/" + std::to_string(file);
}

// Whether `parse` returned.
template <class Refusal, class Parse>
bool parses(const Parse& parse) try {
    parse();
    return true;
} catch (const Refusal& refusal) {
    if (*refusal.what() == 0) throw;
    return false;
}

// A problem's normal spelling must read as the same problem, however an editor saves it.
void check_spelling(const cli::Problem& problem) {
    std::string saved = "\ufeff\r\n";
    for (const unsigned char letter : problem.text) {
        saved += letter == ' ' ? '\t' : static_cast<char>(std::toupper(letter));
    }
    const auto again = cli::read_workloads({as_file(saved + "\r\n")});
    if (again.front().problems.front().text == problem.text) return;
    std::fprintf(stderr, "'%s' does not read as itself\n", problem.text.c_str());
    std::abort();
}

void read_as_workload(std::string_view bytes) {
    std::vector<cli::Workload> read;
    if (parses<std::runtime_error>([&] { read = cli::read_workloads({as_file(bytes)}); })) {
        check_spelling(read.front().problems.front());
    } else if (bytes.find('/') == std::string_view::npos) {  // An argument may name a file.
        parses<std::runtime_error>([&] { cli::read_workloads(cli::split(bytes, "\n")); });
    }
}

// LANEWISE_TARGET goes the way of PlanOptions::target.
void read_as_setting(std::string_view bytes) {
    const Softmax softmax{.src = Tensor::dense(f32, {1})};
    parses<Error>([&] { plan(softmax, {.target = std::string(bytes)}); });
}

void read_as_model(std::string_view bytes) {
    using namespace resnet50;
    const Path path = as_file(bytes);
    parses<FileError>([&] { open_safetensors(path)("w", {2}); });
    parses<FileError>([&] { read_preprocessing(path); });
    parses<FileError>([&] { read_labels(path); });
    inspect_jpeg(bytes);

    // A mutation of a header seldom mends the length in front of it too.
    const std::uint64_t length = bytes.size();
    const std::string file = std::string(reinterpret_cast<const char*>(&length), sizeof length)
                                 .append(bytes)
                                 .append(16, '\0');
    parses<FileError>([&] { open_safetensors(as_file(file))("w", {2}); });
}

}  // namespace
}  // namespace lanewise::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string_view bytes(reinterpret_cast<const char*>(data), size);
    lanewise::fuzz::read_as_workload(bytes);
    lanewise::fuzz::read_as_setting(bytes);
    lanewise::fuzz::read_as_model(bytes);
    return 0;
}
