#include "core/epilogue.hpp"

#include "core/fail.hpp"
#include "lanewise/arguments.hpp"

namespace lanewise {

Step bias(DataType type) { return {.kind = Step::Kind::bias, .operand = {.type = type}}; }

Step relu() { return {.kind = Step::Kind::relu}; }

Step add(Tensor operand) { return {.kind = Step::Kind::add, .operand = std::move(operand)}; }

const char* name_of(Step::Kind kind) {
    switch (kind) {
        case Step::Kind::bias: return "bias";
        case Step::Kind::relu: return "relu";
        case Step::Kind::add: return "add";
    }
    reject("epilogue", "{} is no Step::Kind", static_cast<int>(kind));
}

bool has_operand(Step::Kind kind) { return kind != Step::Kind::relu; }

Operands::Operands(std::initializer_list<const void*> pointers)
    : Operands(std::span(pointers.begin(), pointers.size())) {}

Operands::Operands(std::span<const void* const> pointers) {
    for (const void* pointer : pointers) push_back(pointer);
}

void Operands::push_back(const void* pointer) {
    if (size_ == data_.size()) reject("operands", "there can be at most {}", data_.size());
    data_[size_++] = pointer;
}

}  // namespace lanewise
