#include "cpu/jit/arm/assembler.hpp"

#include <algorithm>

namespace lanewise::jit::arm {
namespace {

// Each constant starts on such a boundary, so that a NEON load of it never straddles two lines.
constexpr Index pool_alignment_words = 4;

void align(std::vector<std::uint32_t>& words) {
    words.resize(round_up(std::ssize(words), pool_alignment_words));
}

}  // namespace

void Assembler::append(Form form, std::span<const Index> operands) {
    code_.push_back(form.encoding().encode(operands));
}

void Assembler::rewrite(Index position, Form form, std::initializer_list<Index> operands) {
    code_[position / 4] = form.encoding().encode(operands);
}

void Assembler::set(int out, Index value) {
    const auto halfword = [value](int shift) { return value >> shift & 0xffff; };
    const Index background = value < 0 ? 0xffff : 0;
    int shift = 0;
    while (shift < 48 && halfword(shift) == background) shift += 16;

    if (value < 0) {
        emit("movn x{}, #{}, lsl #{}", out, halfword(shift) ^ 0xffff, shift);
    } else {
        emit("movz x{}, #{}, lsl #{}", out, halfword(shift), value == 0 ? 0 : shift);
    }
    for (shift += 16; shift < 64; shift += 16) {
        if (halfword(shift) == background) continue;
        emit("movk x{}, #{}, lsl #{}", out, halfword(shift), shift);
    }
}

void Assembler::add(int out, int in, Index value) {
    constexpr Index two_immediates = Index{1} << 24;
    if (value <= -two_immediates || value >= two_immediates) {
        set(spare_register, value);
        emit("add x{}, x{}, x{}, uxtx", out, in, spare_register);
        return;
    }
    const Index magnitude = value < 0 ? -value : value;
    if (magnitude >= 4096) {
        emit(value < 0 ? Form("sub x{}, x{}, #{}, lsl #12") : Form("add x{}, x{}, #{}, lsl #12"),
             out, in, magnitude / 4096);
        in = out;
    }
    if (magnitude % 4096 != 0 || in != out) {
        emit(value < 0 ? Form("sub x{}, x{}, #{}") : Form("add x{}, x{}, #{}"), out, in,
             magnitude % 4096);
    }
}

// The same address with no index, and with an offset that the field holds.
Location Assembler::reach(Location location, const Field& field, Index unit) {
    const auto fits = [&](Index bytes) { return bytes % unit == 0 && field.holds(bytes / unit); };
    if (location.index < 0 && fits(location.offset)) return location;

    const bool near_anchor = anchor_ && anchor_->base == location.base &&
                             anchor_->index == location.index &&
                             fits(difference(location.offset, anchor_->offset));
    if (!near_anchor) {
        anchor_ = location;
        if (fits(location.offset)) anchor_->offset = 0;
        int start = location.base;
        if (location.index >= 0) {
            emit("add x{}, x{}, x{}", anchor_register, location.base, location.index);
            start = anchor_register;
        }
        add(anchor_register, start, anchor_->offset);
    }
    return {.base = anchor_register, .offset = difference(location.offset, anchor_->offset)};
}

void Assembler::access(Form form, std::initializer_list<int> registers, Location location,
                       Index unit) {
    const Location reached = reach(location, form.encoding().operands().back(), unit);
    std::array<Index, 4> operands{};
    std::ranges::copy(registers, operands.begin());
    operands.at(registers.size()) = reached.base;
    operands.at(registers.size() + 1) = reached.offset / unit;
    append(form, std::span(operands).first(registers.size() + 2));
}

void Assembler::scalar_changed(int reg) {
    if (anchor_ && (anchor_->base == reg || anchor_->index == reg)) forget_anchor();
}

void Assembler::refer(Form form, int reg, std::span<const std::uint32_t> words) {
    const auto holds_words = [&](Index start) {
        return std::ranges::equal(words, std::span(pool_).subspan(start, words.size()));
    };
    Index start = 0;
    const Index last = std::ssize(pool_) - std::ssize(words);
    while (start <= last && !holds_words(start)) start += pool_alignment_words;
    if (start > last) {
        start = std::ssize(pool_);
        pool_.insert(pool_.end(), words.begin(), words.end());
        align(pool_);
    }
    references_.push_back({form, reg, position(), 4 * start});
    emit(form, reg, 0);
}

MachineCode Assembler::finish() {
    MachineCode result;
    result.instruction_bytes = position();
    align(code_);
    for (const auto& [form, reg, from, pool_offset] : references_) {
        rewrite(from, form, {reg, position() + pool_offset - from});
    }
    code_.insert(code_.end(), pool_.begin(), pool_.end());

    result.bytes.reserve(position());
    for (const std::uint32_t word : code_) {
        for (int shift = 0; shift < 32; shift += 8) {
            result.bytes.push_back(static_cast<std::uint8_t>(word >> shift));
        }
    }
    return result;
}

}  // namespace lanewise::jit::arm
