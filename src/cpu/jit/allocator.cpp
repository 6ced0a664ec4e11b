#include "cpu/jit/allocator.hpp"

#include "core/fail.hpp"
#include "cpu/jit/liveness.hpp"

// One forward scan. When registers run out, the value that is needed last gives way. Control flow
// is structured, so the only rule at a join is that a region ends with every value where it was
// when the region began.
namespace lanewise::jit {
namespace {

constexpr int register_numbers = 32;
constexpr int none = -1;

struct Value {
    int home = none;     // Its register, if it is in one.
    bool saved = false;  // Whether its slot is up to date. A constant needs none.
    int slot = none;
    int below = register_numbers;
    const Constant* constant = nullptr;
};

struct File {
    const std::vector<int>* order = nullptr;
    std::array<int, register_numbers> holder{};
    std::uint32_t pinned = 0;  // In use by the current instruction.
};

// Where the values were when a region began.
struct Entry {
    struct Resident {
        int id;
        int home;
        bool saved;
    };

    Region region;
    std::vector<Resident> residents;
    Instruction test;
};

class Allocator {
public:
    Allocator(const Program& program, const Backend& backend)
        : source_(program), liveness_(program), values_(program.registers) {
        file(Bank::scalar).order = &backend.registers().scalars;
        file(Bank::vector).order = &backend.registers().vectors;
        for (File& each : files_) each.holder.fill(none);
        for (const Constant& constant : program.constants) {
            values_[constant.reg.id].constant = &constant;
            values_[constant.reg.id].saved = true;
        }
        for (const Instruction& instruction : program.instructions) {
            const Needs& needs = needs_.emplace_back(backend.needs(instruction));
            if (needs.second_input_below == 0) continue;
            int& below = values_[instruction.in[1].id].below;
            below = std::min(below, needs.second_input_below);
        }
        result_.lanes = program.lanes;
        result_.tables = program.tables;
        result_.registers = register_numbers;
        result_.scratch_bytes = program.scratch_bytes;
        result_.instructions.reserve(program.instructions.size());
    }

    Program run() && {
        auto next_region = liveness_.regions.begin();
        for (; position_ < std::ssize(source_.instructions); ++position_) {
            const Instruction& instruction = source_.instructions[position_];
            switch (instruction.op) {
                case Op::loop:
                case Op::when: enter(*next_region++, instruction); break;
                case Op::end_loop:
                case Op::end_when: leave(instruction.op); break;
                default: translate(instruction);
            }
            for (File& each : files_) each.pinned = 0;
        }
        return std::move(result_);
    }

private:
    File& file(Bank bank) { return files_[static_cast<int>(bank)]; }
    [[nodiscard]] const Lifetime& life(int id) const { return liveness_.values[id]; }
    [[nodiscard]] Reg real(int id) const { return {values_[id].home, life(id).bank}; }
    void emit(const Instruction& instruction) { result_.instructions.push_back(instruction); }

    std::vector<int> residents() {
        std::vector<int> ids;
        for (const File& each : files_) {
            for (const int id : each.holder) {
                if (id != none) ids.push_back(id);
            }
        }
        return ids;
    }

    void occupy(int id, int home) {
        values_[id].home = home;
        file(life(id).bank).holder[home] = id;
    }

    void release(int id) {
        if (values_[id].home == none) return;
        file(life(id).bank).holder[values_[id].home] = none;
        values_[id].home = none;
    }

    void save(int id) {
        Value& value = values_[id];
        if (value.saved) return;
        if (value.slot == none) {
            value.slot =
                life(id).bank == Bank::scalar ? result_.scalar_slots++ : result_.vector_slots++;
        }
        emit({.op = Op::spill, .in = {real(id)}, .immediate = value.slot});
        value.saved = true;
    }

    void evict(int id) {
        save(id);
        release(id);
    }

    void restore(int id, int home) {
        occupy(id, home);
        const Value& value = values_[id];
        if (value.constant == nullptr) {
            emit({.op = Op::reload, .out = real(id), .immediate = value.slot});
        } else if (value.constant->table >= 0) {
            emit({.op = Op::table, .out = real(id), .immediate = value.constant->table});
        } else {
            emit({.op = Op::splat, .out = real(id), .immediate = value.constant->bits});
        }
    }

    // How gladly a value gives up its register: by the distance to its next use, which may lie in
    // the next turn of the loop, and twice as gladly if it need not be stored.
    [[nodiscard]] int idleness(int id) const {
        int next = life(id).next_use(position_);
        for (auto entry = open_.rbegin(); entry != open_.rend(); ++entry) {
            const Region& region = entry->region;
            if (next <= region.end) break;
            const int first = life(id).next_use(region.begin);
            if (region.is_loop && first <= region.end) next = region.end + first - region.begin;
        }
        return (next - position_) * (values_[id].saved ? 2 : 1);
    }

    int find_register(Bank bank, int below) {
        const File& registers = file(bank);
        const auto usable = [&](int home) {
            return home < below && (registers.pinned >> home & 1U) == 0;
        };
        for (const int home : *registers.order) {
            if (usable(home) && registers.holder[home] == none) return home;
        }
        int best = none;
        int best_idleness = -1;
        for (const int home : *registers.order) {
            const int candidate = usable(home) ? idleness(registers.holder[home]) : -1;
            if (candidate <= best_idleness) continue;
            best = home;
            best_idleness = candidate;
        }
        expect(best != none, "an instruction needs more registers than there are");
        evict(registers.holder[best]);
        return best;
    }

    void pin(Reg reg) { file(reg.bank).pinned |= 1U << reg.id; }

    void bring(int id) {
        if (values_[id].home == none) restore(id, find_register(life(id).bank, values_[id].below));
        pin(real(id));
    }

    // The instruction with its inputs in real registers, which are pinned.
    Instruction with_inputs(const Instruction& instruction) {
        for (const Reg reg : instruction.inputs()) {
            if (reg && values_[reg.id].home != none) pin(real(reg.id));
        }
        Instruction result = instruction;
        const auto place = [&](Reg& reg) {
            if (!reg) return;
            bring(reg.id);
            reg = real(reg.id);
        };
        std::ranges::for_each(result.in, place);
        place(result.base);
        place(result.index);
        return result;
    }

    void release_dead_inputs(const Instruction& instruction) {
        for (const Reg reg : instruction.inputs()) {
            if (reg && life(reg.id).last <= position_) release(reg.id);
        }
    }

    // Prefers the register of an input that has just died, the addend first: that spares a move
    // on targets whose instructions overwrite an operand.
    int register_for_output(int id, const Instruction& placed) {
        const Bank bank = life(id).bank;
        const Reg addend = placed.op == Op::fma ? placed.in[2] : Reg{};
        for (const Reg reg : {addend, placed.in[0], placed.in[1], placed.in[2], placed.in[3],
                              placed.base, placed.index}) {
            if (reg && reg.bank == bank && reg.id < values_[id].below &&
                file(bank).holder[reg.id] == none) {
                return reg.id;
            }
            if (needs_[position_].output_apart) break;
        }
        return find_register(bank, values_[id].below);
    }

    void translate(const Instruction& instruction) {
        const Reg out = instruction.out;
        Instruction placed = with_inputs(instruction);
        if (out && values_[out.id].home != none) pin(real(out.id));
        for (int i = 0; i < needs_[position_].temporaries; ++i) {
            placed.temporaries[i] = {find_register(Bank::vector, register_numbers), Bank::vector};
            pin(placed.temporaries[i]);
        }
        release_dead_inputs(instruction);
        if (out) {
            if (values_[out.id].home == none) occupy(out.id, register_for_output(out.id, placed));
            values_[out.id].saved = false;
            placed.out = real(out.id);
            if (life(out.id).last <= position_) release(out.id);
        }
        const bool is_copy = placed.op == Op::copy || placed.op == Op::scalar_copy;
        if (!is_copy || placed.out != placed.in[0]) emit(placed);
    }

    // What a loop asks of one bank.
    struct Demand {
        int own = 0;             // The most registers that values made inside it fill at once.
        std::vector<int> outer;  // The values from before it that it uses, constants last.
    };

    [[nodiscard]] Demand demand_of(const Region& loop, Bank bank) const {
        Demand demand;
        std::vector<int> change(loop.end - loop.begin + 2);
        const auto note_if_outer = [&](Reg reg) {
            if (reg && reg.bank == bank && life(reg.id).first <= loop.begin) {
                demand.outer.push_back(reg.id);
            }
        };
        for (int at = loop.begin; at <= loop.end; ++at) {
            const Instruction& instruction = source_.instructions[at];
            const Reg out = instruction.out;
            std::ranges::for_each(instruction.inputs(), note_if_outer);
            note_if_outer(out);
            if (out && out.bank == bank && life(out.id).first == at) {
                ++change[at - loop.begin];
                --change[std::max(life(out.id).last, at + 1) - loop.begin];
            }
        }
        std::ranges::sort(demand.outer);
        demand.outer.erase(std::ranges::unique(demand.outer).begin(), demand.outer.end());
        int live = 0;
        for (int at = 0; at < loop.end - loop.begin; ++at) {
            const Needs& needs = needs_[loop.begin + at];
            const int lent = bank == Bank::vector ? needs.temporaries + int{needs.output_apart} : 0;
            demand.own = std::max(demand.own, live + std::max(change[at], 0) + lent);
            live += change[at];
        }
        std::ranges::stable_partition(demand.outer,
                                      [&](int id) { return values_[id].constant == nullptr; });
        return demand;
    }

    // Moves out what the loop does not use, as far as it needs the room. An innermost loop also
    // gets its outer values and constants loaded beforehand, as far as they fit.
    void make_room(const Region& loop, Bank bank) {
        const Demand demand = demand_of(loop, bank);
        const auto total = static_cast<int>(file(bank).order->size());
        const int spare = total - demand.own - static_cast<int>(demand.outer.size());

        std::vector<int> idle = residents();
        std::erase_if(idle, [&](int id) {
            return life(id).bank != bank || life(id).next_use(loop.begin) <= loop.end;
        });
        std::ranges::sort(idle, {}, [&](int id) { return idleness(id); });
        for (; std::ssize(idle) > std::max(spare, 0); idle.pop_back()) evict(idle.back());
        if (loop.holds_loop) return;

        // Values that do not fit take turns in two registers.
        const int turns = spare < 0 ? 2 : 0;
        const auto empty = std::ranges::count_if(
            *file(bank).order, [&](int home) { return file(bank).holder[home] == none; });
        auto room = empty - demand.own - turns;
        for (const int id : demand.outer) {
            if (values_[id].home == none && room-- > 0) bring(id);
            file(bank).pinned = 0;
        }
    }

    void enter(const Region& region, const Instruction& instruction) {
        if (region.is_loop) {
            make_room(region, Bank::scalar);
            make_room(region, Bank::vector);
        }
        Entry entry{.region = region, .residents = {}, .test = with_inputs(instruction)};
        release_dead_inputs(instruction);
        for (int at = region.begin; at < region.end; ++at) {
            const Reg out = source_.instructions[at].out;
            if (out && values_[out.id].home != none) values_[out.id].saved = false;
        }
        for (const int id : residents()) {
            entry.residents.push_back({id, values_[id].home, values_[id].saved});
        }
        emit(entry.test);
        open_.push_back(std::move(entry));
    }

    void leave(Op op) {
        Entry entry = std::move(open_.back());
        open_.pop_back();
        const auto needed = [&](int id) {
            return life(id).first < entry.region.begin && life(id).last >= position_;
        };
        std::erase_if(entry.residents, [&](const auto& resident) { return !needed(resident.id); });

        for (const int id : residents()) {
            const auto before = std::ranges::find(entry.residents, id, &Entry::Resident::id);
            if (before != entry.residents.end() && before->home == values_[id].home) continue;
            if (needed(id)) save(id);
            release(id);
        }
        for (const auto& [id, home, saved] : entry.residents) {
            if (values_[id].home == none) restore(id, home);
            values_[id].saved = saved;
            if (life(id).last == position_) release(id);
        }
        entry.test.op = op;
        emit(op == Op::end_loop ? entry.test : Instruction{.op = op});
    }

    const Program& source_;
    const Liveness liveness_;
    std::vector<Needs> needs_;  // By position.
    std::vector<Value> values_;
    std::array<File, 2> files_;
    std::vector<Entry> open_;
    int position_ = 0;
    Program result_;
};

}  // namespace

Program allocate_registers(const Program& program, const Backend& backend) {
    return Allocator(program, backend).run();
}

}  // namespace lanewise::jit
