#pragma once

#include <span>
#include <string>

#include "core/text.hpp"
#include "gpu/ir/ir.hpp"

namespace lanewise::gpu {

// Prints a kernel as C, a statement for each instruction. A dialect adds the heading, the messages
// and the matrix instruction. Its heading defines, where its language does not, the types uchar,
// ushort, uint and ulong, OpenCL's as_float and as_uint, and the functions that printer.cpp calls.
//
// Integer registers are unsigned, since they may wrap.
class Printer {
public:
    explicit Printer(const Kernel& kernel) : kernel_(kernel) {}
    Printer(const Printer&) = delete;
    Printer& operator=(const Printer&) = delete;
    virtual ~Printer() = default;

    [[nodiscard]] std::string print();

protected:
    // Up to the first statements of the kernel's body.
    [[nodiscard]] virtual std::string heading() const = 0;

    // Follows the declarations of the registers.
    [[nodiscard]] virtual std::string aliases() const { return {}; }

    // The statements of a message where its mask holds. `data` are its results or its operands.
    [[nodiscard]] virtual std::string send(const Message& message,
                                           std::span<const Operand> data) const = 0;

    [[nodiscard]] virtual std::string multiply(const Instruction& matrix) const = 0;

    [[nodiscard]] const Kernel& kernel() const { return kernel_; }

    // A uchar pointer to what the message addresses.
    [[nodiscard]] std::string address_of(const Message& message) const;

    static std::string term(const Operand& operand);
    static std::string signed_term(const Operand& operand);

    // Joins a pattern for each operand, in which {0} is the operand, {1} its place in the list plus
    // `first`, and {2} the letter of that place in a vector of CUDA.
    static std::string each(std::span<const Operand> operands, std::string_view pattern,
                            std::string_view separator, int first = 0);

    // The unsigned type of so many units, such as "ushort" or "uint4".
    static std::string data_type(int unit, int count);

private:
    [[nodiscard]] std::string declarations() const;
    [[nodiscard]] std::string statement(const Instruction& instruction) const;
    [[nodiscard]] std::string masked(const Instruction& instruction) const;
    static std::string expression(const Instruction& instruction);

    const Kernel& kernel_;
};

// The kernel's name in its source.
std::string entry_of(const Kernel& kernel);

}  // namespace lanewise::gpu
