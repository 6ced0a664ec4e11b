#pragma once

#include <functional>
#include <memory>
#include <string>

#include "cpu/jit/executable_memory.hpp"
#include "cpu/jit/target.hpp"
#include "lanewise/plan.hpp"

namespace lanewise::jit {

class Builder;

using Generator = std::function<void(Builder&)>;

// A generated function, ready to call: machine code, or a program for the interpreter.
class Kernel {
public:
    Kernel(const Target& target, std::string name, Generator generator);

    void operator()(const void* arguments) const {
        if (entry_ != nullptr) {
            entry_(arguments);
        } else {
            interpret(arguments);
        }
    }

    [[nodiscard]] const std::string& name() const { return name_; }

    // Whether it is interpreted only because the system has refused executable memory.
    [[nodiscard]] bool was_refused() const {
        return target_.runnable && target_.backend && entry_ == nullptr;
    }

    // The memory that it holds, for the cache's accounts.
    [[nodiscard]] std::size_t bytes() const;

    // Generates the kernel again, to show it.
    [[nodiscard]] KernelListing listing() const;

private:
    [[nodiscard]] Program record() const;
    void interpret(const void* arguments) const;

    void (*entry_)(const void*) = nullptr;
    const Target& target_;
    std::string name_;
    Generator generator_;
    ExecutableMemory code_;
    Program program_;  // Kept only if there is no machine code.
};

}  // namespace lanewise::jit
