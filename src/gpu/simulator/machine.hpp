#pragma once

#include <bitset>
#include <deque>
#include <map>

#include "gpu/simulator/simulator.hpp"

namespace lanewise::gpu {

inline constexpr std::size_t max_lanes = 1024;
using Lanes = std::bitset<max_lanes>;

// The registers of one work-group, and where it is in the kernel.
class Machine {
public:
    // An operand in every lane. Values of 32 bits are kept with their signs extended.
    struct Register {
        std::vector<Index> values;
        Lanes written;
        Lanes unspecified;
    };

    Machine(const Kernel& running, const Table& table);

    const Kernel& kernel;
    const Table& device;
    const int lanes;
    Lanes everyone;

    Index group = 0;
    const Instruction* instruction = nullptr;
    Lanes active;

    void start(Index number);

    // Rejects a register that an active lane has not written.
    const Register& read(const Operand& operand);

    // The same for a value that must also be specified in these lanes.
    const Register& read_specified(const Operand& operand, const Lanes& where);

    // Makes a register written and specified in the active lanes, and unwritten in the others.
    Register& write(const Operand& operand);

    Register& unchecked(const Operand& operand) { return registers_.at(operand.number); }

    // The first lane of each active sub-group. Rejects one that is only partly active.
    [[nodiscard]] std::vector<int> active_sub_groups() const;

    [[noreturn]] void fault(int lane, const std::string& what) const;
    void forbid(const Lanes& culprits, const char* what) const;

private:
    std::vector<Register> registers_;
    std::map<Index, Register> constants_;
};

// Global and shared memory, and the rules of the messages that reach them.
class Storage {
public:
    Storage(Machine& machine, const Simulation& simulation);

    void start_group();
    void send();  // The machine's current instruction.
    void commit();
    void wait(int pending_groups);
    void barrier() { ++epoch_; }

private:
    static constexpr int several = -1;

    // A byte of shared memory. An epoch is the time between two barriers.
    struct Cell {
        std::uint32_t written_in = 0;
        std::uint32_t read_in = 0;
        std::int16_t writer = 0;
        std::int16_t reader = 0;
        std::uint8_t value = 0;
        bool unspecified = false;
        bool atomic = false;
        bool in_flight = false;
    };

    // Up to four bytes.
    struct Unit {
        std::uint32_t bits = 0;
        bool unspecified = false;
    };

    struct Copy {
        Index offset = 0;
        std::uint32_t bits = 0;
        Index group = 0;
    };

    Unit read(const Message& message, int lane, Index offset, int bytes);
    void write(const Message& message, int lane, Index offset, int bytes, Unit unit);
    std::byte* global(const Message& message, int lane, Index offset, int bytes);
    std::span<Cell> shared(int lane, Index offset, int bytes);
    void write_shared(int lane, Index offset, int bytes, Unit unit, bool atomic);
    void check_alignment(int parameter, int lane, Index offset, Index alignment) const;

    // Moves `bytes` at an offset to or from the bits of a data register, from `shift` up.
    void transfer(const Message& message, int lane, int number, Index offset, int bytes,
                  int shift = 0);

    Index uniform(const Operand& operand, int first);
    void send_by_lane(const Message& message);
    void send_block_1d(const Message& message, int first);
    void send_block_2d(const Message& message, int first);
    void send_matrix_rows(const Message& message, int first);
    void copy(const Message& message, int lane, Index offset, bool present);

    Machine& machine_;
    const Simulation& simulation_;
    std::vector<std::byte*> pointers_;
    std::vector<Cell> cells_;
    std::uint32_t epoch_ = 0;
    std::uint32_t first_epoch_ = 0;
    std::vector<std::deque<Copy>> copies_;  // Of each lane, the oldest first.
    std::vector<Index> committed_;          // The groups of each lane.
};

}  // namespace lanewise::gpu
