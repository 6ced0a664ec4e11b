#include "jit/harness.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "cpu/jit/allocator.hpp"
#include "cpu/jit/interpreter/interpreter.hpp"
#include "support/settings.hpp"

// Fills the callee-saved registers from `registers`, calls the kernel, and writes them back.
extern "C" void call_with_registers(const void* arguments, void* kernel, std::uint64_t* registers);

#if defined(__x86_64__)
asm(R"(
    .pushsection .text
call_with_registers:
    .set place, 0
    .irp name, rbx, rbp, r12, r13, r14, r15
    push %\name
    mov place(%rdx), %\name
    .set place, place + 8
    .endr
    push %rdx
    call *%rsi
    pop %rdx
    .irp name, r15, r14, r13, r12, rbp, rbx
    .set place, place - 8
    mov %\name, place(%rdx)
    pop %\name
    .endr
    ret
    .popsection
)");
#elif defined(__aarch64__)
asm(R"(
    .pushsection .text
    .macro each_saved operation, base
    .set place, 0
    .irp name, x19, x20, x21, x22, x23, x24, x25, x26, x27, x28, x29, d8, d9, d10, d11, d12, d13, d14, d15
    \operation \name, [\base, #place]
    .set place, place + 8
    .endr
    .endm
    .balign 4
call_with_registers:
    sub sp, sp, #176
    stp x2, x30, [sp, #160]
    each_saved str, sp
    each_saved ldr, x2
    blr x1
    ldp x2, x30, [sp, #160]
    each_saved str, x2
    each_saved ldr, sp
    add sp, sp, #176
    ret
    .popsection
)");
#else
void call_with_registers(const void*, void*, std::uint64_t*) {
    throw std::logic_error("no back end runs on this architecture");
}
#endif

namespace lanewise::jit {

std::vector<std::string> tested_backends() {
    std::vector<std::string> names = test::test_targets();
    std::erase_if(names, [](const std::string& name) { return !find_target(name).backend; });
    return names;
}

std::string target_label(const testing::TestParamInfo<std::string>& info) { return info.param; }

Target interpreter_with_lanes(int lanes) {
    Target target = interpreter_target();
    target.lanes = lanes;
    return target;
}

void for_each_target(const std::function<void(const Target&)>& check) {
    std::vector<Target> all;
    for (const std::string& name : test::test_targets()) {
        all.push_back(find_target(name));
        if (all.back().backend) continue;
        for (const int lanes : {4, 64}) all.push_back(interpreter_with_lanes(lanes));
    }
    for (const Target& target : all) {
        SCOPED_TRACE(target.name + " with " + std::to_string(target.lanes) + " lanes");
        check(target);
    }
}

Program record(const Target& target, const std::function<void(Builder&)>& generator) {
    Builder builder(target);
    generator(builder);
    return std::move(builder).finish();
}

NativeCode::NativeCode(const Backend& backend, const Program& allocated)
    : code_(backend.lower(allocated).bytes) {
    if (code_.address() == nullptr) throw std::runtime_error("no executable memory");
}

void NativeCode::operator()(const void* arguments) const {
    std::array<std::uint64_t, 19> before{};
    std::iota(before.begin(), before.end(), 0xCA11EE5A7ED00000U);
    auto after = before;
    call_with_registers(arguments, code_.address(), after.data());
    EXPECT_EQ(after, before) << "the kernel changed a callee-saved register";
}

void run(const Target& target, const Program& program, const void* arguments) {
    if (!target.backend) return interpret(program, arguments);
    NativeCode(*target.backend, allocate_registers(program, *target.backend))(arguments);
}

int count_of(Op op, const Program& program) {
    return static_cast<int>(std::ranges::count(program.instructions, op, &Instruction::op));
}

}  // namespace lanewise::jit
