#include "cpu/jit/kernel.hpp"

#include <unistd.h>

#include <cctype>
#include <filesystem>
#include <fstream>

#include "core/settings.hpp"
#include "core/text.hpp"
#include "cpu/jit/allocator.hpp"
#include "cpu/jit/builder.hpp"
#include "cpu/jit/float_mode.hpp"
#include "cpu/jit/interpreter/interpreter.hpp"

namespace lanewise::jit {
namespace {

MachineCode compile(const Program& program, const Backend& backend) {
    return backend.lower(allocate_registers(program, backend));
}

// The file in which perf looks for the names of generated code.
void announce_to_perf(const ExecutableMemory& code, const std::string& name) {
    std::ofstream(text("/tmp/perf-{}.map", getpid()), std::ios::app)
        << text("{:x} {:x} lanewise {}\n", reinterpret_cast<std::uintptr_t>(code.address()),
                code.bytes(), name);
}

void dump(const Target& target, const KernelListing& listing) {
    constexpr std::size_t longest_name = 160;
    std::string name = listing.name.substr(0, longest_name);
    std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    const std::string& folder = settings().dump_directory;
    const std::string stem = text("{}/{}.{}.{:08x}", folder, target.name, name,
                                  std::hash<std::string>{}(listing.name) & 0xffffffffU);
    std::error_code ignored;
    std::filesystem::create_directories(folder, ignored);
    if (!(std::ofstream(stem + ".ir") << listing.ir)) trace(text("cannot write {}.ir", stem));
    if (listing.code.empty()) return;
    std::ofstream(stem + ".bin", std::ios::binary)
        .write(reinterpret_cast<const char*>(listing.code.data()), std::ssize(listing.code));
}

}  // namespace

Kernel::Kernel(const Target& target, std::string name, Generator generator)
    : target_(target), name_(std::move(name)), generator_(std::move(generator)) {
    if (!settings().dump_directory.empty()) dump(target, listing());
    if (!target.runnable) return;

    const Program program = record();
    if (target.backend) {
        code_ = ExecutableMemory(compile(program, *target.backend).bytes);
        entry_ = reinterpret_cast<decltype(entry_)>(code_.address());
        if (entry_ != nullptr) {
            if (settings().perf_map) announce_to_perf(code_, name_);
            return;
        }
        trace(text("the system refuses executable memory, so {} is interpreted", name_));
    }
    program_ = prepare_to_interpret(program);
}

std::size_t Kernel::bytes() const {
    constexpr std::size_t bookkeeping = 512;
    return bookkeeping + 2 * name_.size() + code_.bytes() +
           program_.instructions.capacity() * sizeof(Instruction);
}

KernelListing Kernel::listing() const {
    const StandardFloatMode mode;
    const Program program = record();
    KernelListing listing{.name = name_, .ir = to_string(program), .code = {}};
    if (target_.backend) {
        MachineCode code = compile(program, *target_.backend);
        code.bytes.resize(code.instruction_bytes);
        listing.code = std::move(code.bytes);
    }
    return listing;
}

Program Kernel::record() const {
    Builder builder(target_);
    generator_(builder);
    return std::move(builder).finish();
}

void Kernel::interpret(const void* arguments) const { jit::interpret(program_, arguments); }

}  // namespace lanewise::jit
