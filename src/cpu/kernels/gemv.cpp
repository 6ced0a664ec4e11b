#include "cpu/kernels/gemv.hpp"

#include <cmath>
#include <utility>

#include "core/text.hpp"
#include "core/types.hpp"

namespace lanewise::cpu {
namespace {

using namespace jit;
using Arguments = Gemv::Arguments;

// Whether the weights are integers that become f32 while they share a lane. With half of the lane
// in its low 16 bits and zeros above, a mask sets all of those but one element's, and the exponent
// that makes that element's unit 1. As a number, the result is exactly the element plus the mask,
// which is subtracted along with the zero point.
bool masks_fields(const Gemv& spec) {
    return !spec.integers && spec.depth > 1 && !is_float(spec.type);
}

// Whether they are looked up in a vector of all their values, which takes no mask.
bool looks_up(const Gemv& spec, const Target& target) {
    return masks_fields(spec) && is_int4(spec.type) && !spec.zero_points && target.permute_wraps &&
           target.lanes == 16;
}

// Two vectors' worth of f8 as f16, in order. Those of e4m3 are a 256th of their value, and NaN is
// the one whose successor carries into the top of the exponent.
Vec f8_as_halves(Builder& b, const Address& address, DataType type) {
    const Vec high = b.permute_bytes(b.load(address, {f16}), [](int byte) {
        return byte / 4 * 4 + (byte % 2 == 1 ? byte % 4 / 2 : 3);
    });
    if (type == f8_e5m2) return high;
    const Vec magnitude = b.bit_and(b.shift_right(high, 1), Vec::from_bits(0x3F803F80));
    const Vec successor = b.integer_add(magnitude, Vec::from_bits(0x00800080));
    return b.bit_select(successor, b.bit_select(high, magnitude, Vec::from_bits(0x80008000)),
                        Vec::from_bits(0x40004000));
}

int fields_in_half(DataType type) { return 16 / bits_of(type); }

float field_mask(DataType type, int field) {
    const int position = field * bits_of(type);
    const auto exponent = std::bit_cast<std::uint32_t>(std::ldexp(1.0F, 23 - position));
    return std::bit_cast<float>(exponent | (0xFFFFU ^ ((1U << bits_of(type)) - 1) << position));
}

// What makes an integer's lowest value 0.
int unsigned_bias(DataType type) { return static_cast<int>(-range_of(type).begin); }

Vec top_bits(DataType type) { return Vec::from_bits(is_int4(type) ? 0x88888888 : 0x80808080); }

// What it takes to turn a vector of weights into f32.
struct Unpacking {
    double operations = 0;
    int registers = 0;
};

Unpacking unpacking_of(const Gemv& spec, const Target& target) {
    if (looks_up(spec, target)) return {2, 2};
    if (masks_fields(spec)) return {2 + 2.5 / spec.depth, 2 + fields_in_half(spec.type)};
    const double subtraction = spec.zero_points ? 1 : 0;
    if (!is_float(spec.type)) return {subtraction + (is_int4(spec.type) ? 4 : 2), 3};
    if (spec.type == f8_e4m3) return {subtraction + 5.5, 8};
    if (spec.type == f8_e5m2) return {subtraction + 2, 2};
    const DotAtom& atom = *target.atom(f32, spec.type);
    return {subtraction + atom.b_operations, atom.temporaries + spec.depth - 1};
}

class GemvGenerator {
public:
    GemvGenerator(Builder& b, const Gemv& spec)
        : b_(b),
          spec_(spec),
          vectors_(static_cast<int>(ceil_div(spec.columns, b.lanes()))),
          src_(b.variable(b.argument(&Arguments::src))),
          row_sums_(b.variable(src_ + spec.src.sums())),
          weights_(b.variable(b.argument(&Arguments::weights))),
          weights_stride_(b.argument(&Arguments::weights_stride)),
          totals_(b.variable(b.argument(&Arguments::totals))),
          totals_stride_(b.argument(&Arguments::totals_stride)),
          prefetcher_(b, spec.lookahead, b.argument_address(&Arguments::ahead)) {}

    void generate() {
        if (is_float8(spec_.type)) halves_ = b_.scratch(bytes_before(f16, vectors_));
        const IntVariable run = b_.variable(b_.argument(&Arguments::runs));
        b_.loop(run < b_.argument(&Arguments::runs_end), [&] {
            start_run(run);
            const IntVariable left = b_.variable(field(run, &Run::count));
            b_.loop(left >= spec_.turn, [&] {
                walk(spec_.turn);
                if (spec_.integers) prefetcher_.turn();
                left -= spec_.turn;
            });
            if (spec_.tail > 0) b_.when(left > 0, [&] { walk(spec_.tail); });
            if (spec_.rows > 0) finish_run(run);
            run += Index{sizeof(Run)};
        });
        prefetcher_.save();
    }

private:
    Int field(Int run, Index Run::* member) { return b_.load_scalar(Builder::member(run, member)); }

    [[nodiscard]] Elements elements(DataType type, int v) const {
        return {type, std::min(b_.lanes(), spec_.columns - v * b_.lanes())};
    }

    [[nodiscard]] Index bytes_before(DataType type, int v) const {
        return bytes_for(Index{v} * b_.lanes(), type);
    }

    [[nodiscard]] const VecVariable& sum(int set, int row, int v) const {
        return sums_[(set * spec_.rows + row) * vectors_ + v];
    }

    // A run's scales or zero points. Those of the columns further on are fetched meanwhile.
    std::vector<Vec> read(const Gemv::Part& part, Int address, bool as_f32) {
        constexpr Index columns_ahead = 128;
        if (part.repeated) {
            const Vec all =
                as_f32 ? b_.broadcast_f32(address, part.type) : b_.broadcast(address, part.type);
            return std::vector<Vec>(vectors_, all);
        }
        for (Index bytes = 0; bytes < bytes_before(part.type, vectors_); bytes += cache_line) {
            b_.prefetch({address, bytes + bytes_for(columns_ahead, part.type)}, 2);
        }
        std::vector<Vec> values(vectors_);
        for (int v = 0; v < vectors_; ++v) {
            const Address at(address, bytes_before(part.type, v));
            values[v] = as_f32 ? b_.load_f32(at, elements(part.type, v))
                               : b_.load(at, elements(part.type, v));
        }
        return values;
    }

    std::vector<Vec> read_zero_points(Int run) {
        const Int address = b_.argument(&Arguments::zero_points) + field(run, &Run::zero_points);
        return read(*spec_.zero_points, address, !spec_.integers);
    }

    std::vector<Vec> read_scales(Int run) {
        if (!spec_.scales) return {};
        return read(*spec_.scales, b_.argument(&Arguments::scales) + field(run, &Run::scales),
                    true);
    }

    void start_run(Int run) {
        if (spec_.rows == 0) unpacked_scales_ = read_scales(run);
        for (int i = 0; i < spec_.sets * spec_.rows * vectors_; ++i) {
            sums_.push_back(b_.vector_variable(0.0F));
        }
        if (spec_.integers) return;
        if (spec_.zero_points) subtrahends_ = read_zero_points(run);
        if (!masks_fields(spec_) || looks_up(spec_, b_.target())) return;

        const std::vector<Vec> zero_points = std::exchange(subtrahends_, {});
        for (int field = 0; field < fields_in_half(spec_.type); ++field) {
            const Vec offset =
                field_mask(spec_.type, field) + static_cast<float>(unsigned_bias(spec_.type));
            for (int v = 0; v < vectors_; ++v) {
                subtrahends_.push_back(spec_.zero_points ? zero_points[v] + offset : offset);
            }
        }
        const Index count = std::ssize(subtrahends_);
        if (!spec_.zero_points ||
            spec_.registers(b_.target()) + count - vectors_ <= b_.target().vector_registers) {
            return;
        }
        stacked_ = b_.scratch(count * b_.vector_bytes());
        for (Index i = 0; i < count; ++i)
            b_.store({stacked_, i * b_.vector_bytes()}, subtrahends_[i]);
    }

    Vec subtrahend(int field, int v) {
        const int i = field * vectors_ + v;
        return stacked_.is_known() ? subtrahends_[i] : b_.load({stacked_, i * b_.vector_bytes()});
    }

    // So many elements along K.
    void walk(int count) {
        for (int k = 0; k < count; k += spec_.depth) {
            const int present = std::min(spec_.depth, count - k);
            if (spec_.integers) {
                multiply_integers(k);
            } else if (looks_up(spec_, b_.target())) {
                multiply_looked_up(k, present);
            } else if (masks_fields(spec_)) {
                multiply_fields(k, present);
            } else {
                multiply_elements(k, present);
            }
            const Index row = spec_.depth * bytes_before(spec_.type, vectors_);
            for (Index bytes = 0; spec_.lead > 0 && bytes < row; bytes += cache_line) {
                b_.prefetch({weights_, bytes + spec_.lead}, 1);
            }
            weights_ += weights_stride_;
        }
        src_ += spec_.integers ? bytes_for(count, spec_.type) : count * bytes_of(f32);
    }

    Vec load_word(int v, bool flip) {
        const Vec word = b_.load({weights_, v * b_.vector_bytes()});
        return flip ? b_.bit_xor(word, top_bits(spec_.type)) : word;
    }

    // By element `k` of each row. With one row, each vector is used as soon as it is made.
    void multiply(int k, const std::function<Vec(int)>& unpack) {
        if (spec_.rows == 0) {
            for (int v = 0; v < vectors_; ++v) {
                b_.store({totals_, v * b_.vector_bytes()},
                         spec_.scales ? unpack(v) * unpacked_scales_[v] : unpack(v));
            }
            totals_ += totals_stride_;
        }
        prefetcher_.turn(k, spec_.turn);
        const DotAtom& atom = *b_.target().atom(f32, f32);
        std::vector<Vec> weights(vectors_);
        for (int row = 0; row < spec_.rows; ++row) {
            const Address at(src_, row * spec_.src.stride() + k * bytes_of(f32));
            const Vec element = b_.dot_broadcast(atom, at, 1);
            for (int v = 0; v < vectors_; ++v) {
                if (row == 0) weights[v] = unpack(v);
                b_.dot(atom, sum(k % spec_.sets, row, v), element, weights[v]);
            }
        }
    }

    // Pairs of vectors of f8 go through the stack as f16, which is cheapest to convert from memory.
    Vec load_elements(int v) {
        const Address address(weights_, bytes_before(spec_.type, v));
        if (!is_float8(spec_.type) || (v / 2 + 1) * 2 * b_.lanes() > spec_.columns)
            return b_.load_f32(address, elements(spec_.type, v));
        const Address pair(halves_, v / 2 * b_.vector_bytes());
        if (v % 2 == 0) b_.store(pair, f8_as_halves(b_, address, spec_.type));
        const Vec value = b_.load_f32(pair.plus(bytes_before(f16, v % 2)), {f16});
        return spec_.type == f8_e4m3 ? value * 256.0F : value;
    }

    void multiply_looked_up(int k, int count) {
        const Vec values = b_.table([&](int code) {
            return std::bit_cast<std::uint32_t>(
                static_cast<float>(spec_.type == s4 ? (code ^ 8) - 8 : code));
        });
        std::vector<Vec> words(vectors_);
        for (int i = 0; i < count; ++i) {
            multiply(k + i, [&](int v) {
                words[v] = i == 0 ? load_word(v, false) : b_.shift_right(words[v], 4);
                return b_.permute(values, words[v]);
            });
        }
    }

    void multiply_elements(int k, int count) {
        if (spec_.depth == 1) {
            return multiply(k, [&](int v) {
                const Vec weights = load_elements(v);
                return spec_.zero_points ? weights - subtrahends_[v] : weights;
            });
        }
        std::vector<Vec> pairs(vectors_);
        multiply(k, [&](int v) { return b_.decode(pairs[v] = load_word(v, false), bf16); });
        if (count == 1) return;
        multiply(k + 1, [&](int v) { return b_.bit_and(pairs[v], Vec::from_bits(0xFFFF0000)); });
    }

    // Zero points leave no registers to keep the words in.
    void multiply_fields(int k, int count) {
        std::vector<Vec> words(vectors_);
        std::vector<Vec> halves(vectors_);
        for (int i = 0; i < count; ++i) {
            const int field = i % fields_in_half(spec_.type);
            multiply(k + i, [&](int v) {
                if (field == 0) {
                    if (i == 0 || spec_.zero_points)
                        words[v] = load_word(v, unsigned_bias(spec_.type) != 0);
                    halves[v] = i == 0 ? b_.bit_and(words[v], Vec::from_bits(0xFFFF))
                                       : b_.shift_right_logical(words[v], 16);
                }
                return b_.bit_or(halves[v], field_mask(spec_.type, field)) - subtrahend(field, v);
            });
        }
    }

    // A whole word, since src has zeros past the end of K.
    void multiply_integers(int k) {
        const auto& [atom, bias, swapped] = *spec_.integers;
        const bool nibbles = is_int4(spec_.type);
        std::vector<Vec> words(vectors_);
        for (int v = 0; v < vectors_; ++v) words[v] = load_word(v, bias != 0);
        for (int pass = 0; pass < (nibbles ? 2 : 1) * atom.parts; ++pass) {
            const int odd = pass / atom.parts;
            const int part = pass % atom.parts;
            std::vector<Vec> weights = words;
            for (Vec& bytes : weights) {
                if (odd == 1) bytes = b_.shift_right(bytes, 4);
                if (nibbles) bytes = b_.bit_and(bytes, Vec::from_bits(0x0F0F0F0F));
                bytes = b_.dot_part_b(atom, bytes, part);
            }
            const Address first(src_, odd * spec_.src.odd_bytes() + bytes_for(k, spec_.type));
            for (int row = 0; row < spec_.rows; ++row) {
                const Vec group =
                    b_.dot_broadcast(atom, first.plus(row * spec_.src.stride()), atom.k);
                const Vec x = b_.dot_part_a(atom, group, part);
                for (int v = 0; v < vectors_; ++v) {
                    b_.dot(atom, sum(0, row, v), swapped ? weights[v] : x,
                           swapped ? x : weights[v]);
                }
            }
        }
    }

    // Integer sums are exact, so zero points can be taken out of them afterwards.
    void remove_zero_points(Int run) {
        const Vec bias = Vec::from_bits(static_cast<std::uint32_t>(spec_.integers->bias));
        std::vector<Vec> zero_points(vectors_, bias);
        if (spec_.zero_points) {
            zero_points = read_zero_points(run);
            for (Vec& point : zero_points) point = b_.integer_add(point, bias);
        }
        for (int row = 0; row < spec_.rows; ++row) {
            const Vec row_sum = b_.broadcast({row_sums_, row * spec_.src.stride()});
            Vec excess;
            for (int v = 0; v < vectors_; ++v) {
                if (v == 0 || spec_.zero_points)
                    excess = b_.integer_multiply(row_sum, zero_points[v]);
                sum(0, row, v).set(b_.integer_subtract(sum(0, row, v), excess));
            }
        }
        row_sums_ += bytes_of(s32);
    }

    [[nodiscard]] Vec merged(int first_set, int sets, int row, int v) const {
        if (sets == 1) return sum(first_set, row, v);
        const Vec low = merged(first_set, sets / 2, row, v);
        return low + merged(first_set + sets / 2, sets / 2, row, v);
    }

    void finish_run(Int run) {
        if (spec_.needs_row_sums()) remove_zero_points(run);
        const std::vector<Vec> scales = read_scales(run);
        Int totals = totals_;
        for (int row = 0; row < spec_.rows; ++row, totals = totals + totals_stride_) {
            for (int v = 0; v < vectors_; ++v) {
                const Address at(totals, v * b_.vector_bytes());
                Vec value = merged(0, spec_.sets, row, v);
                if (spec_.integers && !spec_.exact) value = b_.to_f32(value);
                const Vec total = b_.load(at);
                b_.store(at, spec_.exact    ? b_.integer_add(total, value)
                             : spec_.scales ? b_.fma(value, scales[v], total)
                                            : total + value);
            }
        }
    }

    Builder& b_;
    const Gemv& spec_;
    int vectors_;
    IntVariable src_;
    IntVariable row_sums_;
    IntVariable weights_;
    Int weights_stride_;
    IntVariable totals_;
    Int totals_stride_;
    Prefetcher prefetcher_;
    std::vector<VecVariable> sums_;
    std::vector<Vec> subtrahends_;  // By field and vector.
    std::vector<Vec> unpacked_scales_;
    Int halves_;
    Int stacked_;  // Their address, if the registers cannot hold them.
};

std::string part_name(const char* label, const std::optional<Gemv::Part>& part) {
    if (!part) return {};
    return text(" {}={}{}", label, name_of(part->type), part->repeated ? ":repeated" : "");
}

}  // namespace

IntegerProduct IntegerProduct::choose(const Target& target, DataType src, DataType weights) {
    if (is_int4(weights) && target.seven_bit_atom) {
        return {*target.seven_bit_atom, unsigned_bias(weights), true};
    }
    const DataType usual = weights == s8 ? s8 : u8;
    const DataType taken = target.atom(src, usual)->flip_a ? (usual == s8 ? u8 : s8) : usual;
    if (is_int4(weights)) return {*target.atom(src, taken), unsigned_bias(weights)};
    return {*target.atom(src, taken), unsigned_bias(weights) - unsigned_bias(taken)};
}

int Gemv::registers(const Target& target) const {
    const auto vectors = static_cast<int>(ceil_div(columns, target.lanes));
    const int sums = sets * rows * vectors;
    if (integers) return sums + 2 * vectors + 3 + integers->atom.temporaries;
    const bool masks = masks_fields(*this) && !looks_up(*this, target);
    const int held =
        (depth > 1 ? 1 : 0) + (masks || zero_points ? 1 : 0) + (scales && rows == 0 ? 1 : 0);
    return sums + (rows > 1 ? vectors : 1) + held * vectors + 1 +
           unpacking_of(*this, target).registers;
}

double Gemv::cycles(const Target& target) const {
    const Core& core = target.core;
    const auto vectors = static_cast<double>(ceil_div(columns, target.lanes));
    double operations = vectors * (unpacking_of(*this, target).operations + rows);
    double loads = rows + vectors;
    double chain = core.latency / sets;
    if (integers) {
        const DotAtom& atom = integers->atom;
        const double parting = atom.b_operations + (is_int4(type) ? 1.5 : 0);
        operations =
            (vectors * (parting + rows * atom.operations) + rows * atom.a_operations) / atom.k;
        loads = loads * atom.parts / atom.k;
        chain /= atom.k;
    }
    const double arithmetic = operations / core.multiply_adds;
    const double loading = loads / core.loads;
    return std::max(std::max(arithmetic, loading) + 0.2 * std::min(arithmetic, loading), chain);
}

std::string Gemv::name() const {
    const std::string product =
        integers ? text(" as {}{}{:+}{}", integers->atom.name(),
                        integers->swapped ? " swapped" : "", integers->bias, exact ? " exact" : "")
                 : "";
    return text("gemv {}x{} sets {} of {} by {}x{}{}{}{} turn {}+{} {}{}", rows, columns, sets,
                src.capacity, depth, name_of(type), part_name("scales", scales),
                part_name("zero_points", zero_points), product, turn, tail, lookahead.name(),
                lead > 0 ? text(" lead {}", lead) : "");
}

void Gemv::generate(Builder& b) const { GemvGenerator(b, *this).generate(); }

}  // namespace lanewise::cpu
