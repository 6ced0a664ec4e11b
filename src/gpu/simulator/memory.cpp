#include <bit>
#include <cstring>

#include "core/text.hpp"
#include "gpu/simulator/machine.hpp"

namespace lanewise::gpu {

Storage::Storage(Machine& machine, const Simulation& simulation)
    : machine_(machine),
      simulation_(simulation),
      cells_(machine.kernel.shared_bytes),
      copies_(machine.lanes),
      committed_(machine.lanes) {
    for (const Parameter& parameter : machine.kernel.parameters) {
        pointers_.push_back(static_cast<std::byte*>(simulation.pointer(parameter)));
        if (std::bit_cast<std::uintptr_t>(pointers_.back()) % parameter.alignment != 0) {
            machine.fault(0,
                          text("{} is not aligned to {} B", parameter.name(), parameter.alignment));
        }
    }
}

void Storage::start_group() {
    for (int lane = 0; lane < machine_.lanes; ++lane) {
        if (!copies_[lane].empty()) machine_.fault(lane, "an async copy outlives its work-group");
    }
    first_epoch_ = ++epoch_;
}

// By the alignment that the kernel may assume, whatever more the pointer happens to have.
void Storage::check_alignment(int parameter, int lane, Index offset, Index alignment) const {
    const bool base_aligned = parameter == shared_memory ||
                              machine_.kernel.parameters.at(parameter).alignment >= alignment;
    if (!base_aligned || (offset & (alignment - 1)) != 0) {
        machine_.fault(lane, text("offset {} is misaligned: it needs {} B", offset, alignment));
    }
}

std::byte* Storage::global(const Message& message, int lane, Index offset, int bytes) {
    const Parameter& parameter = machine_.kernel.parameters.at(message.parameter);
    if (offset < parameter.bytes.begin || offset > parameter.bytes.end - bytes) {
        machine_.fault(lane, text("offset {} strays from {}", offset, parameter.name()));
    }
    if (simulation_.observe) {
        simulation_.observe(parameter, message.type.operation, {offset, offset + bytes});
    }
    return pointers_[message.parameter] + offset;
}

std::span<Storage::Cell> Storage::shared(int lane, Index offset, int bytes) {
    if (offset < 0 || offset > std::ssize(cells_) - bytes) {
        machine_.fault(lane, text("offset {} strays from shared memory", offset));
    }
    const auto cells = std::span(cells_).subspan(offset, bytes);
    if (std::ranges::any_of(cells, &Cell::in_flight)) {
        machine_.fault(lane, text("race at offset {}: an async copy has not landed", offset));
    }
    return cells;
}

Storage::Unit Storage::read(const Message& message, int lane, Index offset, int bytes) {
    Unit unit;
    if (message.parameter != shared_memory) {
        std::memcpy(&unit.bits, global(message, lane, offset, bytes), bytes);
        return unit;
    }
    const bool atomic = message.type.operation == Operation::atomic_add;
    int shift = 0;
    for (Cell& cell : shared(lane, offset, bytes)) {
        if (cell.written_in == epoch_ && cell.writer != lane && !(atomic && cell.atomic)) {
            machine_.fault(lane, text("race at offset {}: another lane has written it", offset));
        }
        if (!atomic) {
            const bool shares = cell.read_in == epoch_ && cell.reader != lane;
            cell.reader = static_cast<std::int16_t>(shares ? several : lane);
            cell.read_in = epoch_;
        }
        unit.bits |= std::uint32_t{cell.value} << shift;
        unit.unspecified = unit.unspecified || cell.unspecified || cell.written_in < first_epoch_;
        shift += 8;
    }
    return unit;
}

void Storage::write_shared(int lane, Index offset, int bytes, Unit unit, bool atomic) {
    for (Cell& cell : shared(lane, offset, bytes)) {
        const bool contested = cell.written_in == epoch_ && cell.writer != lane;
        if (contested && !(atomic && cell.atomic)) {
            machine_.fault(lane, text("race at offset {}: another lane has written it", offset));
        }
        if (cell.read_in == epoch_ && cell.reader != lane) {
            machine_.fault(lane, text("race at offset {}: another lane has read it", offset));
        }
        cell.atomic = atomic && (cell.atomic || cell.written_in != epoch_);
        cell.written_in = epoch_;
        cell.writer = static_cast<std::int16_t>(contested ? several : lane);
        cell.value = static_cast<std::uint8_t>(unit.bits);
        cell.unspecified = unit.unspecified;
        unit.bits >>= 8U;
    }
}

void Storage::write(const Message& message, int lane, Index offset, int bytes, Unit unit) {
    const bool atomic = message.type.operation == Operation::atomic_add;
    const auto sum = [&](std::uint32_t held) {
        return std::bit_cast<std::uint32_t>(std::bit_cast<float>(held) +
                                            std::bit_cast<float>(unit.bits));
    };
    if (message.parameter == shared_memory) {
        if (atomic) {
            const Unit held = read(message, lane, offset, bytes);
            unit = {sum(held.bits), unit.unspecified || held.unspecified};
        }
        return write_shared(lane, offset, bytes, unit, atomic);
    }
    if (unit.unspecified) machine_.fault(lane, "an unspecified value reaches global memory");
    if (!machine_.kernel.parameters.at(message.parameter).written) {
        machine_.fault(lane, "the parameter is read-only");
    }
    std::byte* place = global(message, lane, offset, bytes);
    if (atomic) {
        std::uint32_t held = 0;
        std::memcpy(&held, place, sizeof held);
        unit.bits = sum(held);
    }
    std::memcpy(place, &unit.bits, bytes);
}

void Storage::transfer(const Message& message, int lane, int number, Index offset, int bytes,
                       int shift) {
    const Instruction& instruction = *machine_.instruction;
    if (message.type.operation == Operation::prefetch) {
        global(message, lane, offset, bytes);
    } else if (message.type.operation == Operation::load) {
        Machine::Register& result = machine_.unchecked(instruction.results[number]);
        const Unit unit = read(message, lane, offset, bytes);
        result.values[lane] |= static_cast<std::int32_t>(unit.bits << shift);
        if (unit.unspecified) result.unspecified.set(lane);
    } else {
        const Operand& operand = instruction.operands[number];
        const Machine::Register* data =
            operand.is_constant() ? nullptr : &machine_.unchecked(operand);
        const auto bits = static_cast<std::uint32_t>(data ? data->values[lane] : operand.bits);
        write(message, lane, offset, bytes, {bits >> shift, data && data->unspecified[lane]});
    }
}

void Storage::copy(const Message& message, int lane, Index offset, bool present) {
    if (!present && !message.zero_fill) return;
    const Operand& operand = message.shared_offset;
    const Index target = machine_.read_specified(operand, machine_.active).values[lane];
    check_alignment(shared_memory, lane, target, message.type.alignment);
    for (Index i = 0; i < Index{4} * message.type.count; i += 4) {
        const std::uint32_t bits = present ? read(message, lane, offset + i, 4).bits : 0;
        write_shared(lane, target + i, 4, {}, false);
        for (Cell& cell : shared(lane, target + i, 4)) cell.in_flight = true;
        copies_[lane].push_back({target + i, bits, committed_[lane]});
    }
}

void Storage::commit() {
    for (int lane = 0; lane < machine_.lanes; ++lane) committed_[lane] += machine_.active[lane];
}

void Storage::wait(int pending_groups) {
    for (int lane = 0; lane < machine_.lanes; ++lane) {
        auto& copies = copies_[lane];
        while (machine_.active[lane] && !copies.empty() &&
               copies.front().group < committed_[lane] - pending_groups) {
            const Copy& landed = copies.front();
            for (Cell& cell : std::span(cells_).subspan(landed.offset, 4)) cell.in_flight = false;
            write_shared(lane, landed.offset, 4, {landed.bits}, false);
            copies.pop_front();
        }
    }
}

void Storage::send_by_lane(const Message& message) {
    const MessageType& type = message.type;
    const Machine::Register& mask = machine_.read_specified(message.mask, machine_.active);
    const Machine::Register& offsets = machine_.read(message.offset);
    for (int lane = 0; lane < machine_.lanes; ++lane) {
        if (!machine_.active[lane]) continue;
        const bool present = mask.values[lane] != 0;
        const Index offset = offsets.values[lane];
        if (present) {
            if (offsets.unspecified[lane]) machine_.fault(lane, "the offset is unspecified");
            check_alignment(message.parameter, lane, offset, type.alignment);
        }
        if (type.kind == MessageKind::async_copy) {
            copy(message, lane, offset, present);
            continue;
        }
        for (int i = 0; present && i < type.count; ++i) {
            transfer(message, lane, i, offset + Index{i} * type.unit, type.unit);
        }
    }
}

Index Storage::uniform(const Operand& operand, int first) {
    const Machine::Register& source = machine_.read(operand);
    for (int lane = first; lane < first + machine_.kernel.sub_group_size; ++lane) {
        if (source.unspecified[lane] || source.values[lane] != source.values[first]) {
            machine_.fault(lane, "an operand of a block message is not uniform");
        }
    }
    return source.values[first];
}

void Storage::send_block_1d(const Message& message, int first) {
    if (uniform(message.mask, first) == 0) return;
    const MessageType& type = message.type;
    const int width = machine_.kernel.sub_group_size;
    const Index offset = uniform(message.offset, first);
    check_alignment(message.parameter, first, offset, type.alignment);
    for (int i = 0; i < type.count * width; ++i) {
        transfer(message, first + i % width, i / width, offset + Index{i} * type.unit, type.unit);
    }
}

void Storage::send_block_2d(const Message& message, int first) {
    const Block& block = message.type.block;
    const SurfaceRules& rules = machine_.device.surface;
    const Index base = uniform(message.offset, first);
    const Index width = uniform(message.width, first);
    const Index height = uniform(message.height, first);
    const Index x = uniform(message.x, first) * block.element;
    const Index y = uniform(message.y, first);
    check_alignment(message.parameter, first, base, message.type.alignment);
    if (width < rules.least_width || width > message.pitch || message.pitch > rules.limit ||
        height < 1 || height > rules.limit || width % rules.width_multiple != 0 ||
        x % rules.width_multiple != 0 || message.pitch % rules.pitch_multiple != 0) {
        machine_.fault(
            first, text("illegal surface: {} rows of {} B, pitch {}, first column at {} B", height,
                        width, message.pitch, x));
    }
    for (int row = 0; row < block.height; ++row) {
        for (int column = 0; column < block.width * block.array; ++column) {
            const Index across = x + Index{column} * block.element;
            if (y + row < 0 || y + row >= height || across < 0 || across >= width) continue;
            const Index offset = base + (y + row) * message.pitch + across;
            const int lane = first + column % block.width;
            const int slot = column / block.width * block.height + row;
            if (block.form == Block::Form::transposed) {
                transfer(message, first + row, column, offset, block.element);
            } else if (block.form == Block::Form::packed) {
                transfer(message, lane, slot / 2, offset, block.element, slot % 2 * 16);
            } else {
                transfer(message, lane, slot, offset, block.element);
            }
        }
    }
}

void Storage::send_matrix_rows(const Message& message, int first) {
    const Machine::Register& offsets = machine_.read_specified(message.offset, machine_.active);
    for (int row = 0; row < 8 * message.type.count; ++row) {
        const Index offset = offsets.values[first + row];
        check_alignment(message.parameter, first + row, offset, message.type.alignment);
        for (int column = 0; column < 8; ++column) {
            const int place = message.type.transposed ? column * 8 + row % 8 : row % 8 * 8 + column;
            transfer(message, first + place / 2, row / 8, offset + Index{column} * 2, 2,
                     place % 2 * 16);
        }
    }
}

void Storage::send() {
    const Instruction& instruction = *machine_.instruction;
    const Message& message = machine_.kernel.messages.at(instruction.detail);
    const MessageType& type = message.type;
    const auto& legal = machine_.device.messages;
    const bool loads = type.operation == Operation::load && type.kind != MessageKind::async_copy;
    const bool writes =
        type.operation == Operation::store || type.operation == Operation::atomic_add;
    const bool maskless =
        type.kind == MessageKind::block_2d || type.kind == MessageKind::matrix_rows;
    if (std::ranges::find(legal, type) == legal.end() ||
        (type.space == Space::shared) != (message.parameter == shared_memory) ||
        std::ssize(instruction.results) != (loads ? type.count : 0) ||
        std::ssize(instruction.operands) != (writes ? type.count : 0) ||
        (maskless && message.mask != Message{}.mask)) {
        machine_.fault(0, "illegal message for " + machine_.device.name);
    }
    for (const Operand& data : instruction.operands) machine_.read(data);
    const Machine::Register& mask = machine_.read(message.mask);
    for (const Operand& each : instruction.results) {
        Machine::Register& result = machine_.write(each);
        std::ranges::fill(result.values, 0);
        for (int lane = 0; !message.zero_fill && lane < machine_.lanes; ++lane) {
            result.unspecified[lane] = mask.values[lane] == 0;
        }
    }
    if (!maskless && type.kind != MessageKind::block_1d) return send_by_lane(message);
    for (const int first : machine_.active_sub_groups()) {
        if (type.kind == MessageKind::block_1d) send_block_1d(message, first);
        if (type.kind == MessageKind::block_2d) send_block_2d(message, first);
        if (type.kind == MessageKind::matrix_rows) send_matrix_rows(message, first);
    }
}

}  // namespace lanewise::gpu
