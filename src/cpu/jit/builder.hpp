#pragma once

#include <bit>
#include <functional>
#include <span>
#include <type_traits>
#include <vector>

#include "cpu/jit/ir.hpp"
#include "cpu/jit/target.hpp"

namespace lanewise::jit {

class Builder;

// A 64-bit integer or pointer in a kernel: a register, or a number known at generation time.
// Arithmetic and control flow on known numbers fold away, so the same generator serves a size that
// is baked in and one that arrives at run time.
class Int {
public:
    Int(Index value = 0) : value_(value) {}

    [[nodiscard]] bool is_known() const { return builder_ == nullptr; }
    [[nodiscard]] Index value() const { return value_; }

    friend Int operator+(Int a, Int b);
    friend Int operator-(Int a, Int b);
    friend Int operator*(Int a, Int b);
    friend Int operator&(Int a, Int b);
    friend Int operator>>(Int value, int bits);  // Keeps the sign.

private:
    friend class Builder;
    friend class IntVariable;

    Builder* builder_ = nullptr;
    Reg reg_;
    Index value_ = 0;
};

// A vector in a kernel: a register, or a constant in every lane. The operators are those of f32.
class Vec {
public:
    Vec(float value = 0) : bits_(std::bit_cast<std::uint32_t>(value)) {}

    static Vec from_bits(std::uint32_t bits) {
        Vec constant;
        constant.bits_ = bits;
        return constant;
    }

    friend Vec operator+(Vec a, Vec b);
    friend Vec operator-(Vec a, Vec b);
    friend Vec operator*(Vec a, Vec b);
    friend Vec operator/(Vec a, Vec b);

private:
    friend class Builder;
    friend class VecVariable;

    Builder* builder_ = nullptr;
    Reg reg_;
    std::uint32_t bits_ = 0;
};

// Variables carry values around loops and out of branches. Copies of one, as a variable or as a
// plain value, name the same register and see later changes.
class IntVariable : public Int {
public:
    void set(Int value) const;
    void operator+=(Int value) const { set(*this + value); }
    void operator-=(Int value) const { set(*this - value); }

private:
    friend class Builder;
    explicit IntVariable(Int value) : Int(value) {}
};

class VecVariable : public Vec {
public:
    void set(Vec value) const;
    void operator+=(Vec value) const { set(*this + value); }

private:
    friend class Builder;
    explicit VecVariable(Vec value) : Vec(value) {}
};

// base + index + offset, in bytes.
struct Address {
    Address(Int pointer, Index bytes = 0) : base(pointer), offset(bytes) {}
    Address(Int pointer, Int more, Index bytes) : base(pointer), index(more), offset(bytes) {}

    [[nodiscard]] Address plus(Index bytes) const { return {base, index, offset + bytes}; }

    Int base;
    Int index;
    Index offset = 0;
};

struct Condition {
    Int a;
    Compare compare = Compare::equal;
    Int b;
};

Condition operator==(Int a, Int b);
Condition operator!=(Int a, Int b);
Condition operator<(Int a, Int b);
Condition operator<=(Int a, Int b);
Condition operator>(Int a, Int b);
Condition operator>=(Int a, Int b);

// Which elements in memory a vector stands for.
struct Elements {
    DataType type = f32;
    int count = 0;  // The first so many lanes; 0 means all.
};

// Records a kernel. Each member appends the operation of the same name in ir.hpp, or expands into
// a few. A value made inside a loop or a branch is valid only there.
class Builder {
public:
    using Body = std::function<void()>;
    using Combine = std::function<Vec(Vec, Vec)>;

    explicit Builder(const Target& target);
    Builder(const Builder&) = delete;
    Builder& operator=(const Builder&) = delete;
    ~Builder() = default;

    [[nodiscard]] const Target& target() const { return target_; }
    [[nodiscard]] int lanes() const { return target_.lanes; }
    [[nodiscard]] Index vector_bytes() const { return target_.vector_bytes(); }

    Program finish() &&;

    // Where a member of a struct lies, given the struct's address.
    template <class Struct, class Member>
    static Address member(Address record, Member Struct::* field) {
        static const Struct probe{};
        return record.plus(reinterpret_cast<const char*>(&(probe.*field)) -
                           reinterpret_cast<const char*>(&probe));
    }

    // Where a member of the kernel's arguments lies.
    template <class Struct, class Member>
    Address argument_address(Member Struct::* field) {
        return member(arguments_, field);
    }

    // Loads an Index or a pointer from the kernel's arguments.
    template <class Struct, class Member>
    Int argument(Member Struct::* field) {
        static_assert(std::is_pointer_v<Member> || std::is_same_v<Member, Index>);
        return load_scalar(argument_address(field));
    }

    // Fresh stack memory, aligned to a cache line.
    Int scratch(Index bytes);

    IntVariable variable(Int initial);
    VecVariable vector_variable(Vec initial);

    void when(const Condition& condition, const Body& body);

    // Runs the body while the condition holds. Its sides are read anew each time, so they must be
    // variables or loop invariants, not expressions of variables.
    void loop(const Condition& condition, const Body& body);

    // Runs the body `count` times; never if that is 0 or less.
    void repeat(Int count, const Body& body);

    // Records body(0) to body(count - 1) with their operations taking turns, so that long chains of
    // dependent ones overlap. The bodies must be independent, and free of loops and branches.
    void side_by_side(int count, const std::function<void(int)>& body);

    Int load_scalar(Address address, int bytes = 8);
    void store_scalar(Address address, Int value, int bytes = 8);
    Int scalar_minimum(Int a, Int b);
    Int scalar_maximum(Int a, Int b);

    // These move bits. Signed integers are sign-extended, and all else zero-extended. Elements of 4
    // bits begin at the start of a byte; an odd number of them is stored by reading the last byte
    // and writing its high half back.
    Vec load(Address address, Elements elements = {});
    void store(Address address, Vec value, Elements elements = {});
    Vec broadcast(Address address, DataType type = f32);
    void prefetch(Address address, int level);

    // Stores a whole vector at a multiple of its size, past the caches if the target can.
    void stream(Address address, Vec value);

    // Like load and store, for elements that lie `stride` bytes apart.
    Vec gather(Address address, Int stride, Elements elements = {});
    void scatter(Address address, Int stride, Vec value, Elements elements = {});

    // The same with a conversion between any DataType and f32, by the rules stated there. Elements
    // of 4 bits can only be loaded or stored, from the start of a byte.
    Vec load_f32(Address address, Elements elements);
    void store_f32(Address address, Vec value, Elements elements);
    Vec gather_f32(Address address, Int stride, Elements elements);
    void scatter_f32(Address address, Int stride, Vec value, Elements elements);
    Vec broadcast_f32(Address address, DataType type);

    // Between f32 and the lanes that `load` gives and `store` takes for elements of a type. For a
    // floating-point type, `decode` ignores the bits above the element's.
    Vec decode(Vec elements, DataType type);
    Vec encode(Vec value, DataType type);

    // Constants, valid anywhere in the kernel. `bits_in(lane)` is called now, for each lane.
    Vec table(const std::function<std::uint32_t(int)>& bits_in);
    Vec lane_numbers();

    Vec splat(Int value);
    Vec permute(Vec value, Vec indices);
    Vec keep_first(int count, Vec first, Vec rest);
    Vec interleave_even(Vec a, Vec b, int group);
    Vec interleave_odd(Vec a, Vec b, int group);

    // In each four lanes, byte i of the result is their byte `origin(i)`, from 0 to 15.
    Vec permute_bytes(Vec value, const std::function<int(int)>& origin);

    // Transposes a square of lanes() vectors.
    void transpose(std::span<Vec> rows);

    // Combines all lanes pairwise; every lane gets the result.
    Vec reduce(Vec value, const Combine& combine);

    Vec sqrt(Vec value);
    Vec fma(Vec a, Vec b, Vec addend);
    Vec maximum(Vec a, Vec b);
    Vec at_least(Vec value, Vec bound);
    Vec at_most(Vec value, Vec bound);
    Vec round(Vec value);
    Vec scale_by_pow2(Vec value, Vec exponent);
    Vec select(Vec a, Compare compare, Vec b, Vec if_true, Vec if_false);
    Vec to_f32(Vec value);
    Vec to_s32(Vec value);
    Vec to_s32_in_range(Vec value);

    Vec integer_add(Vec a, Vec b);
    Vec integer_subtract(Vec a, Vec b);
    Vec integer_multiply(Vec a, Vec b);
    Vec integer_minimum(Vec a, Vec b);
    Vec integer_maximum(Vec a, Vec b);
    Vec byte_maximum(Vec a, Vec b);
    Vec integer_select(Vec a, Compare compare, Vec b, Vec if_true, Vec if_false);
    Vec bit_and(Vec a, Vec b);
    Vec bit_or(Vec a, Vec b);
    Vec bit_xor(Vec a, Vec b);
    Vec bit_select(Vec if_one, Vec if_zero, Vec mask);
    Vec shift_left(Vec value, int bits);
    Vec shift_right(Vec value, int bits);
    Vec shift_right_logical(Vec value, int bits);
    Vec shift_left_by(Vec value, Vec bits);

    // See DotAtom. A in every lane: `count` elements of a group, then zeros. Or, for an atom that
    // is `by_lane`, four whole groups in each four lanes. Both flip or convert as the atom
    // requires.
    Vec dot_broadcast(const DotAtom& atom, Address address, int count);
    Vec dot_load_quad(const DotAtom& atom, Address address);

    // One group of each of lanes() columns of packed B, converted if the atom requires it.
    Vec dot_load_b(const DotAtom& atom, Address address);

    // What `dot` takes, given what those loaded. Free where the instruction takes whole groups.
    Vec dot_part_a(const DotAtom& atom, Vec a, int part);
    Vec dot_part_b(const DotAtom& atom, Vec b, int part);

    void dot(const DotAtom& atom, const VecVariable& sum, Vec a, Vec b, int lane = -1);

private:
    friend class IntVariable;
    friend class VecVariable;
    friend Int operator+(Int a, Int b);
    friend Int operator-(Int a, Int b);
    friend Int operator*(Int a, Int b);
    friend Int operator&(Int a, Int b);
    friend Int operator>>(Int value, int bits);
    friend Vec operator+(Vec a, Vec b);
    friend Vec operator-(Vec a, Vec b);
    friend Vec operator*(Vec a, Vec b);
    friend Vec operator/(Vec a, Vec b);

    static Int arithmetic(Op op, Int a, Int b);
    static Vec arithmetic(Op op, Vec a, Vec b);

    [[nodiscard]] int count_of(Elements elements) const {
        return elements.count > 0 ? elements.count : lanes();
    }

    Int snapshot(Int value);
    Reg in_register(Int value);
    Reg in_register(Vec value);
    Instruction access(Op op, const Address& address);
    Instruction test(Op op, Condition condition);
    Int emit_scalar(Instruction instruction);
    Vec emit_vector(Instruction instruction, std::initializer_list<Vec> inputs = {});
    void emit(const Instruction& instruction);
    void assign(Reg variable, Int value);
    void assign(Reg variable, Vec value);
    Int lane_buffer();
    Instruction transfer(Op op, const Address& address, Elements elements);
    Vec load_nibbles(Address address, Elements elements);
    void store_nibbles(Address address, Vec value, int count);
    Vec decode_e4m3(Vec aligned);
    Vec dot_part(const DotAtom& atom, DataType type, Vec groups, int part);

    const Target& target_;
    Program program_;
    Int arguments_;
    std::vector<Reg> scalar_variables_;
    Index lane_buffer_ = -1;
};

}  // namespace lanewise::jit
