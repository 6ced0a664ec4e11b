#include "jit/random_program.hpp"

namespace lanewise::jit {
namespace {

using test::Random;

// The memory is trip counts from 0 to 3, a byte each, and then cells of a vector each.
struct Header {
    std::array<std::uint8_t, 64> trips;
};
constexpr Index cells = 64;
constexpr int deepest = 3;

class Writer {
public:
    Writer(Builder& builder, Random& random)
        : b_(builder), random_(random), memory_(builder.argument_address(&Header::trips).base) {}

    void write() {
        for (Index left = random_.between(1, 30); left > 0; --left) {
            scope_.scalars.push_back(b_.load_scalar(cell()));
        }
        for (Index left = random_.between(1, 45); left > 0; --left) {
            scope_.vectors.push_back(b_.load(cell()));
        }
        block(0);
        trace_since({});
    }

private:
    // The values that are valid here. Variables are among the values too.
    struct Scope {
        std::vector<Int> scalars;
        std::vector<Vec> vectors;
        std::vector<IntVariable> scalar_variables;
        std::vector<VecVariable> vector_variables;
    };

    template <class Values>
    auto any(const Values& values) {
        return values[random_.bits() % values.size()];
    }

    int number(int low, int high) { return static_cast<int>(random_.between(low, high)); }

    Int scalar() { return random_.chance(0.15) ? Int(number(-2, 2)) : any(scope_.scalars); }

    Vec vector() {
        if (random_.chance(0.8)) return any(scope_.vectors);
        return Vec::from_bits(0x01234567U * static_cast<Lane>(number(0, 40)));
    }

    Int trips() { return b_.load_scalar({memory_, number(0, sizeof(Header) - 1)}, 1); }

    Address cell() {
        const Index offset = Index{sizeof(Header)} + b_.vector_bytes() * number(0, cells - 2);
        return {memory_, random_.chance(0.3) ? trips() : Int(0), offset};
    }

    Elements elements() { return {random_.pick({s32, s8, u8}), number(0, b_.lanes())}; }

    Int new_scalar() {
        const Int a = any(scope_.scalars);
        switch (number(0, 4)) {
            case 0: return b_.load_scalar(cell());
            case 1: return a + scalar();
            case 2: return scalar() - a;
            case 3: return a * scalar();
            default: return scalar();
        }
    }

    Vec new_vector() {
        const std::array in{vector(), vector(), vector(), vector()};
        const int group = 1 << number(0, std::countr_zero(static_cast<unsigned>(b_.lanes())) - 1);
        switch (number(0, 9)) {
            case 0: {
                const Address address = cell();
                return b_.load(address, elements());
            }
            case 1: return b_.select(in[0], any(all_compares), in[1], in[2], in[3]);
            case 2: return b_.keep_first(number(1, b_.lanes() - 1), in[0], in[1]);
            case 3: return b_.interleave_even(in[0], in[1], group);
            case 4: return b_.interleave_odd(in[0], in[1], group);
            case 5: return b_.to_s32(in[0]);
            case 6: {
                const std::array finite{b_.to_f32(in[0]), b_.to_f32(in[1]), b_.to_f32(in[2])};
                return b_.fma(finite[0], finite[1], finite[2]);
            }
            case 7: return in[0];
            default: return b_.integer_add(in[0], in[1]);
        }
    }

    // A's register may be restricted, so it is made to live on.
    void dot() {
        const Vec a = b_.bit_and(vector(), Vec::from_bits(0x00FF00FF));
        const Vec b = vector();
        const DotAtom& atom = *b_.target().atom(u8, s8);
        const int lane = number(-1, atom.dot == Dot::s8_split ? -1 : 3);
        b_.dot(atom, any(scope_.vector_variables), a, b, lane);
        scope_.vectors.push_back(a);
    }

    void declare() {
        scope_.scalars.push_back(scope_.scalar_variables.emplace_back(b_.variable(scalar())));
        scope_.vectors.push_back(
            scope_.vector_variables.emplace_back(b_.vector_variable(vector())));
    }

    void nest(int depth) {
        const auto body = [&] { block(depth + 1); };
        if (random_.chance(0.4)) {
            b_.when({scalar(), any(all_compares), scalar()}, body);
        } else if (random_.chance(0.6)) {
            b_.repeat(random_.chance(0.7) ? trips() : Int(number(0, 3)), body);
        } else {
            const IntVariable turn = b_.variable(0);
            b_.loop(turn < trips(), [&] {
                body();
                turn += 1;
            });
        }
    }

    void statement(int depth) {
        switch (number(0, 11)) {
            case 0:
            case 1: return scope_.scalars.push_back(new_scalar());
            case 2: return declare();
            case 3: {
                const Int value = new_scalar();
                return any(scope_.scalar_variables).set(value);
            }
            case 4:
            case 5: {
                const Vec value = new_vector();
                return any(scope_.vector_variables).set(value);
            }
            case 6: return dot();
            case 7: {
                const Address address = cell();
                const Vec value = vector();
                return b_.store(address, value, elements());
            }
            case 8: return depth < deepest ? nest(depth) : dot();
            default: return scope_.vectors.push_back(new_vector());
        }
    }

    void block(int depth) {
        const Scope outer = scope_;
        if (depth == 0) declare();
        for (int left = number(0, depth == 0 ? 60 : 16); left > 0; --left) statement(depth);
        trace_since(outer);
        scope_ = outer;
    }

    // Adds most of the newer values into memory, so that every turn of a loop leaves its mark.
    void trace_since(const Scope& outer) {
        for (const Int& value : std::span(scope_.scalars).subspan(outer.scalars.size())) {
            if (random_.chance(0.3)) continue;
            const Address address = cell();
            b_.store_scalar(address, b_.load_scalar(address) + value);
        }
        for (const Vec& value : std::span(scope_.vectors).subspan(outer.vectors.size())) {
            if (random_.chance(0.3)) continue;
            const Address address = cell();
            b_.store(address, b_.integer_add(b_.load(address), value));
        }
    }

    Builder& b_;
    Random& random_;
    Int memory_;
    Scope scope_;
};

}  // namespace

Program random_program(const Target& target, Random& random) {
    return record(target, [&](Builder& builder) { Writer(builder, random).write(); });
}

Lanes random_memory(const Target& target, Random& random) {
    constexpr std::size_t header_lanes = sizeof(Header) / 4;
    Lanes memory(header_lanes + static_cast<std::size_t>(cells * target.lanes));
    for (std::size_t i = 0; i < memory.size(); ++i) {
        memory[i] = static_cast<Lane>(random.bits()) & (i < header_lanes ? 0x03030303U : ~0U);
    }
    return memory;
}

}  // namespace lanewise::jit
