#pragma once

#include "gpu/kernels/gemm/product.hpp"

// The two kernels that compute a product. Each may split K into chunks; it then writes the sums of
// chunk i of batch j as batch j * chunks + i of c.
namespace lanewise::gpu {

// Sums of f32 in registers. A run of n additions can err by n * 2.2e-8 of its sum, so a long one is
// gathered into totals now and then.
class Sums {
public:
    static constexpr Index most_runs = 64;

    Sums(Builder& b, Index count);

    // Records a loop, each `run` steps of which are summed from zero. Gives the final sums.
    std::vector<Value> loop(Index steps, Index run, const std::function<void(const Expr&)>& body);

    // A step adds to the sums through one of these two.
    [[nodiscard]] std::span<const Variable> variables() const { return sums_; }
    [[nodiscard]] std::span<Value> values();

private:
    Builder& b_;
    std::vector<Variable> sums_;
    std::vector<Value> values_;  // What the step has made of them so far.
};

// What the planner makes of a factor's matrices.
struct Fit {
    int axis = 1;         // Along which their elements lie closest.
    Index run_bytes = 0;  // What a lane's message can move, up to 16.
    bool blocks = false;  // Whether 2-D blocks can load them for the matrix instruction.
};

// How a work-group computes its tile of c. A team holds one part of that tile: it is a sub-group if
// there is a matrix instruction, and else a lane.
struct Tiling {
    enum class Kind : std::uint8_t {
        fma,     // Through shared memory, as f32.
        staged,  // Through shared memory, to the matrix instruction.
        direct,  // Prefetched, and loaded by 2-D blocks for the matrix instruction.
    };

    Kind kind = Kind::fma;
    Shape team{};   // The tile of one team.
    Shape teams{};  // How many there are.
    Index k = 0;    // The terms of a step.
    int stages = 2;
    Index run = 0;  // The terms that are summed from zero.
    Index chunks = 1;
    Index steps = 0;  // Of each chunk.
    std::array<Fit, 2> fits{};

    [[nodiscard]] Index size(int dim) const { return team.at(dim) * teams.at(dim); }
    [[nodiscard]] std::string to_string() const;
};

bool suits_matrix_instruction(const Table& device, const Product& product);

// The fastest tiling by a cost model, among those that fit the device.
Tiling choose_tiling(const Table& device, const Product& product, const std::array<Fit, 2>& fits);

Kernel tiled_kernel(const Target& target, std::string name, const Product& product,
                    const Tiling& tiling);

// For products with too few rows or columns to reuse anything: each lane sums a few elements of c.
Index dot_chunks(const Table& device, const Product& product);
Kernel dots_kernel(const Target& target, std::string name, const Product& product, Index chunks);

}  // namespace lanewise::gpu
