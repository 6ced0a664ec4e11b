#pragma once

#include <bit>
#include <functional>
#include <map>

#include "gpu/ir/expr.hpp"
#include "gpu/ir/ir.hpp"

namespace lanewise::gpu {

class Builder;

// What each lane has computed. It never changes, and is valid to the end of the loop or the `when`
// that it was made in. An operation that wants an f32 takes the bits of an i32, and the reverse.
struct Value {
    Value() = default;
    Value(float constant) : operand{Type::f32, -1, std::bit_cast<std::uint32_t>(constant)} {}
    Value(Builder* owner, Operand given) : builder(owner), operand(given) {}

    // An i32 constant.
    static Value from_bits(std::uint32_t bits) {
        return {nullptr, {Type::i32, -1, static_cast<std::int32_t>(bits)}};
    }

    Builder* builder = nullptr;
    Operand operand{};
};

// In f32.
Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);

// A register that can be assigned, to carry a value around a loop or out of a `when`.
struct Variable {
    Operand operand{};
};

enum class Compare : std::uint8_t { equal, not_equal, less, less_equal, greater, greater_equal };

// An array in global or shared memory. Views address it.
struct Array {
    int parameter = shared_memory;
    DataType type = f32;
    Index start = 0;      // In bytes, from the parameter's pointer or the start of shared memory.
    Index alignment = 1;  // Of that pointer.

    [[nodiscard]] Space space() const {
        return parameter == shared_memory ? Space::shared : Space::global;
    }
};

// Records a kernel. It shares equal computations, and `finish` drops those that nothing uses.
// Memory is reached through gpu/access/access.hpp.
class Builder {
public:
    // The group size is a power of two, and at least the sub-group size. More than 2^31 - 1 groups
    // are refused as unsupported.
    Builder(const Target& target, std::string name, Index groups, int group_size);
    Builder(const Builder&) = delete;
    Builder& operator=(const Builder&) = delete;

    [[nodiscard]] Kernel finish();

    [[nodiscard]] const Table& device() const { return target_.device; }
    [[nodiscard]] int group_size() const { return kernel_.group_size; }

    // Memory. Asking for a role again gives the same parameter. `start` counts bytes.
    Array argument(Role role, const Tensor& tensor, int number = 0);
    Array workspace(const Tensor& tensor, Index start = 0);
    Array shared(DataType type, Index elements);

    // Indices. `thread` is sub_group() * sub_group_size + lane().
    [[nodiscard]] const Expr& group() const { return group_; }
    [[nodiscard]] const Expr& sub_group() const { return sub_group_; }
    [[nodiscard]] const Expr& lane() const { return lane_; }
    [[nodiscard]] Expr thread() const { return sub_group_ * device().sub_group_size + lane_; }

    // An i32 if its range allows, else an i64; or of the given integer type.
    Value value(const Expr& expr);
    Value value(const Expr& expr, Type type);

    // The reverse, for an integer that the caller knows to lie in `range`.
    Expr index(Value integer, Interval range);

    // Control. A loop counts from 0 to below `count`. With a constant count of 0 or 1, or a
    // constant condition, only the body is recorded, or nothing.
    void loop(const Expr& count, const std::function<void(const Expr&)>& body);
    void when(const Expr& condition, const std::function<void()>& body);
    void barrier();
    void commit();
    void wait(int pending_groups);

    Variable variable(Value initial);  // Of its type.
    Value read(Variable variable);
    void assign(Variable variable, Value value);

    // f32.
    Value arithmetic(Op op, Value a, Value b);  // add, subtract, multiply or divide
    Value fma(Value a, Value b, Value c);
    Value sqrt(Value x);
    Value round(Value x);
    Value scale_by_pow2(Value x, Value n);  // n is an f32 that holds a whole number.
    Value at_least(Value x, Value low);     // x if either is NaN.
    Value at_most(Value x, Value high);     // Likewise.
    Value maximum(Value a, Value b);        // NaN if either is.
    Value compare(Value a, Compare how, Value b);
    Value select(Value a, Compare how, Value b, Value yes, Value no);

    // Of any type, by an i32 condition.
    Value select(Value condition, Value yes, Value no);

    // Integers: i64 if either operand is, else i32.
    Value integer(Op op, Value a, Value b);  // From add to bit_xor.
    Value integer_add(Value a, Value b) { return integer(Op::add, a, b); }
    Value bit_and(Value a, Value b) { return integer(Op::bit_and, a, b); }
    Value bit_or(Value a, Value b) { return integer(Op::bit_or, a, b); }
    Value shift_left(Value x, int count);
    Value shift_right(Value x, int count);  // It extends the sign.
    Value integer_compare(Value a, Compare how, Value b);

    // Keeps the bits between i32 and f32, and the value between i32 and i64.
    Value as(Type type, Value x);

    // Conversions. An element of a narrow type is the low bits of an i32, whose others are 0.
    // `decode` and `encode` take each of number_types, and round as DataType says.
    Value to_f32(Value integer);
    Value to_i32(Value x);
    Value decode(Value element, DataType type);
    Value encode(Value x, DataType type);

    // Between a register and its elements of 1 or 2 bytes, the lowest first. Packing what was
    // unpacked costs nothing.
    Value unpack(Value word, int bytes, int part);
    Value pack(std::span<const Value> parts, int bytes);

    // Sub-groups. `reduce` combines each run of `lanes` adjacent lanes, a power of two, in a fixed
    // order. All of them get the result, if `combine` commutes.
    Value shuffle(Value x, const Expr& from_lane);
    Value reduce(Value x, int lanes, const std::function<Value(Value, Value)>& combine);

    // Op::matrix, on whole registers. Two instructions have all of their sums in common, or none.
    void matrix(DataType type, std::span<const Value> a, std::span<const Value> b,
                std::span<const Variable> sums);

    // For the access planner. `send` gives the registers of a load.
    std::vector<Value> send(const Message& message, std::span<const Value> data = {});
    void note_access(const std::string& plan);

private:
    struct Part {
        Operand word;
        int bytes = 0;
        int part = 0;
    };
    using Key = std::array<Index, 7>;

    Operand new_register(Type type);
    Value compute(Op op, Type type, std::initializer_list<Value> operands);
    Value lower(const Atom& atom);
    Value comparison(Type type, Value a, Compare how, Value b);
    Value encode_f8(Value x, int fraction_bits, std::uint32_t overflow);
    Array parameter(Parameter wanted, const Tensor& tensor, Index start);
    void nest(Instruction opening, const std::function<void()>& body);

    Target target_;
    Kernel kernel_;
    std::vector<std::map<Key, Operand>> computed_;  // For each open loop or `when`.
    std::map<int, Part> parts_;  // What each unpacked or cast register came from.
    Expr group_;
    Expr sub_group_;
    Expr lane_;
};

}  // namespace lanewise::gpu
