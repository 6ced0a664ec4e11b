// Gives the C API's fuzzer the inputs FIRST to FIRST + COUNT - 1, each the seed of a problem. With
// optimisation and no sanitizer that is a hundred times as fast as libFuzzer, but blind.

#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace {

std::array<char, 64> last_words{};
int last_words_size = 0;

void name_the_seed(int /*signal*/) {
    _exit(write(STDERR_FILENO, last_words.data(), last_words_size) > 0 ? 1 : 2);
}

}  // namespace

int main(int count, char** arguments) {
    if (count != 3) {
        std::fputs("usage: fuzz_c_api_seeds FIRST COUNT\n", stderr);
        return 2;
    }
    for (const int each : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT})
        std::signal(each, name_the_seed);

    const std::uint64_t first = std::strtoull(arguments[1], nullptr, 10);
    const std::uint64_t end = first + std::strtoull(arguments[2], nullptr, 10);
    for (std::uint64_t seed = first; seed < end; ++seed) {
        last_words_size =
            std::snprintf(last_words.data(), last_words.size(), "seed %lu fails\n", seed);
        std::array<std::uint8_t, 4> input{};
        for (int i = 0; i < 4; ++i) input[i] = static_cast<std::uint8_t>(seed >> (24 - 8 * i));
        LLVMFuzzerTestOneInput(input.data(), input.size());
    }
    return 0;
}
