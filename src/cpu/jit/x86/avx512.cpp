#include <algorithm>
#include <bit>
#include <limits>
#include <optional>

#include "cpu/jit/x86/lowering.hpp"
#include "cpu/jit/x86/targets.hpp"

namespace lanewise::jit::x86 {
namespace {

// A bit for each lane.
using Pattern = std::uint16_t;

// K1 and K2 serve one operation at a time. K3 to K7 hold the most used patterns throughout.
class Avx512 final : public Lowering {
public:
    static constexpr int vector_registers = 32;

    static int temporaries(const Instruction& instruction) {
        return shared_temporaries(instruction);
    }

    explicit Avx512(const Program& allocated) : Lowering(allocated, 4) {}

private:
    static constexpr int first_resident_mask = 3;
    static constexpr std::size_t resident_masks = 5;

    // Nothing if the instruction needs no mask that is known ahead.
    static std::optional<Pattern> pattern_of(const Instruction& instruction) {
        const auto count = static_cast<unsigned>(instruction.count);
        const auto first = static_cast<Pattern>((1U << count) - 1);
        switch (instruction.op) {
            case Op::load:
            case Op::store:
                // A plain move is quicker, and a later load can take its data straight from it.
                if (std::has_single_bit(count) && (count >= 4 || bytes_of(instruction.type) == 4)) {
                    return std::nullopt;
                }
                return first;
            case Op::keep_first: return first;
            case Op::interleave_even:
            case Op::interleave_odd:
                if (count == 1 || count == 4) return interleaving(instruction).moved_to;
                return std::nullopt;
            default: return std::nullopt;
        }
    }

    void prepare() override {
        struct Use {
            Pattern pattern;
            double weight;
        };
        constexpr double likely_trips = 8;
        std::vector<Use> uses;
        double weight = 1;
        for (const Instruction& instruction : program().instructions) {
            if (instruction.op == Op::loop) weight *= likely_trips;
            if (instruction.op == Op::end_loop) weight /= likely_trips;
            if (const std::optional<Pattern> pattern = pattern_of(instruction)) {
                auto use = std::ranges::find(uses, *pattern, &Use::pattern);
                if (use == uses.end()) use = uses.insert(use, {*pattern, 0});
                use->weight += weight;
            }
        }
        while (!uses.empty() && resident_.size() < resident_masks) {
            const auto most = std::ranges::max_element(uses, {}, &Use::weight);
            kmovw(resident_mask(std::ssize(resident_)), ptr[constant(most->pattern)]);
            resident_.push_back(most->pattern);
            uses.erase(most);
        }
    }

    static Xbyak::Opmask resident_mask(Index position) {
        return Xbyak::Opmask(first_resident_mask + static_cast<int>(position));
    }

    // A mask that holds the instruction's pattern; K0, which masks nothing, if it has none.
    Xbyak::Opmask mask_for(const Instruction& instruction) {
        const std::optional<Pattern> pattern = pattern_of(instruction);
        if (!pattern) return k0;
        const auto found = std::ranges::find(resident_, *pattern);
        if (found != resident_.end()) return resident_mask(found - resident_.begin());
        kmovw(k1, ptr[constant(*pattern)]);
        return k1;
    }

    void load(const Instruction& instruction) override {
        const int count = instruction.count;
        const Xbyak::Opmask mask = mask_for(instruction);
        const Xbyak::RegExp from = address(instruction);
        Xbyak::Xmm out = first_lanes(instruction.out, count);
        if (mask != k0) out = out | mask | T_z;
        if (bytes_of(instruction.type) < 4) return widen(instruction, out, ptr[from]);
        return count <= 2 ? load_bytes(out, from, 4 * count) : vmovups(out, ptr[from]);
    }

    void store(const Instruction& instruction) override {
        const int count = instruction.count;
        const Xbyak::Opmask mask = mask_for(instruction);
        const Xbyak::RegExp to = address(instruction);
        const Xbyak::Xmm value = first_lanes(instruction.in[0], count);
        if (bytes_of(instruction.type) == 1) return vpmovdb(ptr[to], value | mask);
        if (instruction.converts) return vcvtps2ph(ptr[to] | mask, value, to_nearest);
        if (bytes_of(instruction.type) == 2) return vpmovdw(ptr[to], value | mask);
        return count <= 2 ? store_bytes(to, value, 4 * count) : vmovups(ptr[to] | mask, value);
    }

    Xbyak::Xmm low_halves(Reg out, Reg in) override {
        vpmovdw(first_lanes(out, 8), vector(in));
        return first_lanes(out, 8);
    }

    void keep_first(const Instruction& instruction) override {
        vblendmps(vector(instruction.out) | mask_for(instruction), vector(instruction.in[1]),
                  vector(instruction.in[0]));
    }

    void interleave(const Instruction& instruction) override {
        const Xbyak::Ymm out = vector(instruction.out);
        if (instruction.count == 8) {
            return vshuff32x4(out, vector(instruction.in[0]), vector(instruction.in[1]),
                              instruction.op == Op::interleave_even ? 0x44 : 0xEE);
        }
        const Interleaving how = interleaving(instruction);
        const Xbyak::Opmask mask = mask_for(instruction);
        const Xbyak::Ymm moved = vector(how.moved);
        const bool overwrites_moved = instruction.out == how.moved && how.moved != how.kept;
        if (!overwrites_moved) copy(instruction.out, how.kept);
        instruction.count == 1 ? vshufps(out | mask, moved, moved, how.shuffle)
                               : vshuff32x4(out | mask, moved, moved, how.shuffle);
        if (overwrites_moved) vblendmps(out | mask, vector(how.kept), out);
    }

    // VMAXPS passes on a NaN in its last operand, and the mask keeps one in the first.
    void maximum(const Instruction& instruction) override {
        Reg first = instruction.in[0];
        Reg last = instruction.in[1];
        if (instruction.out == last) std::swap(first, last);
        vcmpordps(k1, vector(first), vector(first));
        copy(instruction.out, first);
        vmaxps(vector(instruction.out) | k1, vector(first), vector(last));
    }

    void round(const Instruction& instruction) override {
        vrndscaleps(vector(instruction.out), vector(instruction.in[0]), to_nearest_quietly);
    }

    void scale_by_pow2(const Instruction& instruction) override {
        vscalefps(vector(instruction.out), vector(instruction.in[0]), vector(instruction.in[1]));
    }

    void select(const Instruction& instruction) override {
        const auto& in = instruction.in;
        if (instruction.type == f32) {
            vcmpps(k1, vector(in[0]), vector(in[1]), predicate(instruction.compare));
        } else {
            constexpr std::array<std::uint8_t, 6> predicates{0, 4, 1, 2, 6, 5};
            vpcmpd(k1, vector(in[0]), vector(in[1]),
                   predicates.at(static_cast<std::size_t>(instruction.compare)));
        }
        vblendmps(vector(instruction.out) | k1, vector(in[3]), vector(in[2]));
    }

    // VPTERNLOGD overwrites its first input, and takes the truth table for the order of the three.
    void bit_select(const Instruction& instruction) override {
        const auto& [if_one, if_zero, mask, unused] = instruction.in;
        const Xbyak::Ymm out = vector(instruction.out);
        if (instruction.out == mask) return vpternlogd(out, vector(if_one), vector(if_zero), 0xCA);
        if (instruction.out == if_zero) return vpternlogd(out, vector(if_one), vector(mask), 0xD8);
        copy(instruction.out, if_one);
        vpternlogd(out, vector(if_zero), vector(mask), 0xE4);
    }

    // VCVTPS2DQ gives the lowest s32 for all that is out of range.
    void to_s32(const Instruction& instruction) override {
        const Xbyak::Ymm out = vector(instruction.out);
        const Xbyak::Ymm value = vector(instruction.in[0]);
        vcmpordps(k1, value, value);
        vcmpps(k2, value, ptr_b[constant(two_to_the_31)], predicate(Compare::greater_equal));
        vcvtps2dq(out | k1 | T_z, value);
        vpbroadcastd(out | k2, ptr[constant(std::numeric_limits<std::int32_t>::max())]);
    }

    // Rounds as an integer, once each NaN is one that stays NaN. VCVTNEPS2BF16 flushes subnormals.
    void to_bf16(const Instruction& instruction) override {
        constexpr std::uint32_t default_nan_or_unchanged = 0x11111133;
        const Xbyak::Ymm out = vector(instruction.out);
        copy(instruction.out, instruction.in[0]);
        vptestmd(k1, out, ptr_b[constant(0x10000)]);
        vfixupimmps(out, out, ptr_b[constant(default_nan_or_unchanged)], 0);
        vpaddd(out, out, ptr_b[constant(0x7FFF)]);
        vpaddd(out | k1, out, ptr_b[constant(1)]);
        vpsrld(out, out, 16);
    }

    void broadcast_128_bits(Reg out, const Xbyak::Address& from) override {
        vbroadcastf32x4(vector(out), from);
    }

    std::vector<Pattern> resident_;
};

}  // namespace

std::shared_ptr<const Backend> avx512_backend() { return std::make_shared<BackendOf<Avx512>>(); }

}  // namespace lanewise::jit::x86
