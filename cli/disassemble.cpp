#include "disassemble.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <optional>

#include "common/fail.hpp"
#include "workload/statement.hpp"

namespace lanewise::cli {
namespace {

// A file without a name, which child processes inherit.
class MemoryFile {
public:
    explicit MemoryFile(std::span<const std::uint8_t> bytes)
        : descriptor_(memfd_create("lanewise-kernel", 0)) {
        if (write(descriptor_, bytes.data(), bytes.size()) != std::ssize(bytes)) {
            close(descriptor_);
            fail("cannot make a temporary file for objdump");
        }
    }
    MemoryFile(const MemoryFile&) = delete;
    MemoryFile& operator=(const MemoryFile&) = delete;
    ~MemoryFile() { close(descriptor_); }

    [[nodiscard]] std::string path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

private:
    int descriptor_;
};

// Nothing if the command is missing or fails.
std::optional<std::string> output_of(const std::string& command) {
    std::FILE* const pipe = popen(command.c_str(), "r");
    if (pipe == nullptr) return std::nullopt;
    std::string output;
    std::array<char, 4096> line{};
    while (std::fgets(line.data(), line.size(), pipe) != nullptr) output += line.data();
    if (pclose(pipe) != 0) return std::nullopt;
    return output;
}

}  // namespace

std::string disassemble(std::span<const std::uint8_t> code, std::string_view architecture) {
    const bool is_x86 = architecture == "x86-64";
    const std::string cross = is_x86 ? "x86_64-linux-gnu-objdump" : "aarch64-linux-gnu-objdump";
    const MemoryFile file(code);
    for (const std::string& program : {cross, std::string("objdump")}) {
        const std::optional<std::string> output = output_of(
            fmt::format("{} -D -z -b binary -m {} --no-show-raw-insn {} 2>/dev/null", program,
                        is_x86 ? "i386:x86-64 -M intel" : "aarch64", file.path()));
        if (!output) continue;

        std::string instructions;
        for (const std::string& line : split(*output, "\n")) {
            if (line.find(":\t") != std::string::npos) instructions += line + "\n";
        }
        return instructions;
    }
    fail(
        "--asm needs {}, or an objdump that knows {}; Debian and Ubuntu have it in "
        "binutils-{}-linux-gnu",
        cross, architecture, architecture);
}

}  // namespace lanewise::cli
