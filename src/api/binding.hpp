#pragma once

#include "cpu/routine.hpp"
#include "ops/footprint.hpp"

namespace lanewise {

// As an error names it, such as "src" or "operand 2".
std::string name_of(const Parameter& parameter);

// Where element (0, 0, ...) of a parameter lies. Rejects a null or misaligned pointer.
const std::byte* checked_origin(const char* subject, const Parameter& parameter,
                                const ops::Footprint& footprint, const void* pointer);

// The pointers of a run, checked against a problem's tensors and against each other.
class Binding {
public:
    // With `packed`, the weights are left to the caller.
    Binding(const ops::Problem& problem, const ops::Signature& signature,
            const Arguments& arguments, bool packed);
    Binding(const Binding&) = delete;
    Binding& operator=(const Binding&) = delete;
    ~Binding() = default;

    // They refer to this object.
    [[nodiscard]] const cpu::Buffers& buffers() const { return buffers_; }

private:
    std::array<std::byte*, ops::role_count> by_role_{};
    std::array<const std::byte*, max_operands> operands_;
    cpu::Buffers buffers_;
};

}  // namespace lanewise
